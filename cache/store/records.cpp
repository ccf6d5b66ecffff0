#include "cache/store/records.h"

#include "cache/base/text.h"

namespace kernary {
namespace {

void append_word(std::string& words, std::string_view word) {
  if (!words.empty()) words += ' ';
  words += word;
}

}  // namespace

std::vector<std::string> Entry::artifacts() const {
  const std::vector<std::string_view> keys = split(artifact, ' ');
  return {keys.begin(), keys.end()};
}

void Entry::add_artifact(const Artifact& added) {
  target = added.target;
  append_word(artifact, added.key);
  if (compiler.find(added.compiler) == std::string::npos) append_word(compiler, added.compiler);
}

}  // namespace kernary
