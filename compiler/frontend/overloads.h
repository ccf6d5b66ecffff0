#pragma once

#include <span>
#include <string_view>

#include "compiler/frontend/library_headers.h"

namespace kernary {

/// The names of the plain functions that a kernel file and its headers declare at file scope, other
/// than those that are also templates or that a pragma names.
///
/// The files are compiled inside a namespace, where a `pow(int, int)` would hide the real `pow`
/// and silently narrow its arguments. So the driver makes such a function an overload of the real
/// one.
WordSet plain_functions_in(std::span<const std::string_view> files);

}  // namespace kernary
