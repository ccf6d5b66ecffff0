#include "compiler/workers/nvrtc/globals.h"

#include <algorithm>
#include <set>
#include <span>
#include <vector>

namespace kernary {
namespace {

using Words = std::vector<std::string_view>;

/// The words of each line, without any predicate.
std::vector<Words> lines_of(std::string_view ptx) {
  std::vector<Words> lines(1);
  while (!ptx.empty()) {
    const std::string_view word = ptx.substr(0, ptx.find_first_of(" \t\n,;+[]{}()="));
    if (!word.empty() && !word.starts_with('@')) lines.back().push_back(word);
    if (ptx.starts_with('\n')) lines.emplace_back();
    ptx.remove_prefix(std::max<std::size_t>(word.size(), 1));
  }
  std::erase_if(lines, [](const Words& words) { return words.size() < 2; });
  return lines;
}

/// As in `.global .align 4 .b8 NAME[16]`. The prelude's own variables are left out.
std::set<std::string_view> users_globals(const std::vector<Words>& lines) {
  std::set<std::string_view> names;
  for (const Words& words : lines) {
    const auto space = std::ranges::find(words, ".global");
    if (words.end() - space > 4 && space[4].find("7kernary6detail") == std::string_view::npos) {
      names.insert(space[4]);
    }
  }
  return names;
}

}  // namespace

bool writes_a_global(std::string_view ptx) {
  const std::vector<Words> lines = lines_of(ptx);
  const std::set<std::string_view> globals = users_globals(lines);
  std::set<std::string_view> addresses = globals;
  const auto is_address = [&](std::string_view word) { return addresses.contains(word); };
  for (const Words& words : lines) {
    const std::string_view operation = words[0].substr(0, words[0].find('.'));
    if (words[0] == ".reg" && words.back().ends_with('>')) {
      addresses = globals;  // Each function numbers its registers afresh.
    } else if (operation == "st" || operation == "red") {
      if (is_address(words[1])) return true;
    } else if (operation == "atom") {
      if (is_address(words.at(2))) return true;
    } else if (operation == "mov" || operation == "add" || operation == "cvta" ||
               operation == "selp") {
      if (std::ranges::any_of(std::span(words).subspan(2), is_address)) addresses.insert(words[1]);
    }
  }
  return false;
}

}  // namespace kernary
