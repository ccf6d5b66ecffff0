#pragma once

#include <string>

namespace kernary {

/// The text, with stars for any secret key and for the credentials of any remote's URL. Every
/// message goes through this, because a secret in the wrong place is quoted as a path or a word.
std::string without_secrets(std::string text);

}  // namespace kernary
