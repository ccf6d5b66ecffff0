#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cache/guard/guard_key.h"

// The rows of a cache or a bundle. Everything is held by name, so that a release can skip or copy
// a row that it does not understand. `damaged` is set on a row that was read with a wrong checksum.
//
// A row's `origin` says who vouches for it: `local_origin`, or the text of the public key whose
// signature was checked when the row came in. It is empty if nobody does.

namespace kernary {

/// The format that this release writes. It reads every earlier one.
inline constexpr std::int64_t format_version = 2;

/// Made on this machine, from kernel files.
inline constexpr std::string_view local_origin = "local";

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
  std::string origin{};
  bool damaged = false;
};

struct Entry {
  std::string op;
  GuardKey key;
  std::string guard;  ///< Canonical text.
  std::string target;
  std::string source;  ///< Digest of the op's kernel file and all that it includes.
  std::int64_t revision = 0;
  std::string compiler;
  std::string recipe;  ///< JSON.
  /// The keys of its artifacts, with spaces between them. Empty on the meta device.
  std::string artifact;
  std::string weights{};  ///< The key of the weights that its recipe reads. Empty if none.
  std::int64_t rank = 0;  ///< Among the entries of one guard and target, a higher one is faster.
  /// It was stored because its artifacts were cached, and a faster kernel is yet to be built.
  bool provisional = false;
  std::string origin{};
  bool damaged = false;
  std::int64_t format = format_version;  ///< Of the file or value that it was read from.
  std::int64_t id = 0;                   ///< Its row in that file.

  /// The keys, in the order in which the recipe's launches count them.
  [[nodiscard]] std::vector<std::string> artifacts() const;
  /// Appends the key, and takes the artifact's target and compiler.
  void add_artifact(const Artifact& added);
};

/// What a bundle knows of an op, so that it can be called without its kernel file.
struct OpRecord {
  std::string name;
  bool built_in = false;
  std::string source;
  std::string declarations;  ///< One a line, as they follow `#pragma kernary`.
  bool damaged = false;
};

/// Names and describes a file of packed weights, which lies outside the database.
struct WeightsRecord {
  std::string key;     ///< What recipes call it.
  std::string digest;  ///< Of the file's bytes. It is also the file's name.
  std::int64_t fast_checksum = 0;
  std::int64_t bytes = 0;
  std::string origin{};
  bool damaged = false;
};

/// Marks a bundle as one part of a build.
struct ShardRecord {
  std::int64_t number = 0;  ///< From 1 to `count`.
  std::int64_t count = 0;
  std::string build;  ///< A digest that all the parts of one build share.
  bool damaged = false;
};

}  // namespace kernary
