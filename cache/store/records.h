#pragma once

#include <cstdint>
#include <string>

#include "cache/guard/guard_key.h"

// The rows of a cache or a bundle. Everything is held by name, so that a release can skip or copy
// a row that it does not understand. `damaged` is set on a row that was read with a wrong checksum.

namespace kernary {

struct Entry {
  std::string op;
  GuardKey key;
  std::string guard;  ///< Canonical text.
  std::string target;
  std::string source;  ///< Digest of the op's kernel file and all that it includes.
  std::int64_t revision = 0;
  std::string compiler;
  std::string recipe;    ///< JSON.
  std::string artifact;  ///< Its key. Empty for a call on the meta device.
  bool damaged = false;
  std::int64_t id = 0;  ///< Its row in the file that it was read from.
};

struct Artifact {
  std::string key;      ///< Digest of `program` and `compiler`.
  std::string program;  ///< Digest of the sources, options, target and ABI version.
  std::string compiler;
  std::string target;
  /// For code with a size built in, the program that takes that size at run time. Else empty.
  std::string family;
  std::string plan;    ///< For people to read.
  std::string source;  ///< The generated part, compressed: it is kept only for people to read.
  std::string image;
  bool damaged = false;
};

/// What a bundle knows of an op, so that it can be called without its kernel file.
struct OpRecord {
  std::string name;
  bool built_in = false;
  std::string source;
  std::string declarations;  ///< One a line, as they follow `#pragma kernary`.
  bool damaged = false;
};

}  // namespace kernary
