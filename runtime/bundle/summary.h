#pragma once

#include <kernary/bundle.h>

#include "cache/store/bundle_writer.h"

namespace kernary {

/// As `write_bundle`. The files of its weights must already be in its folder.
BundleSummary write_and_summarize(const std::filesystem::path& output, BundleContents contents,
                                  const std::optional<SecretKey>& signer);

}  // namespace kernary
