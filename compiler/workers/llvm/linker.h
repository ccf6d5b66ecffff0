#pragma once

#include <string>

namespace kernary::worker {

/// Links an object into an image: an ELF file with one read-only, executable segment at address 0,
/// and no imports or relocations. Throws if the object needs either, or has writable data.
///
/// Takes over the process's standard output, the only place in memory that LLD will write to.
std::string link_image(const std::string& object);

}  // namespace kernary::worker
