#include "compiler/frontend/python_file.h"

#include <algorithm>
#include <set>

#include "cache/base/limits.h"
#include "cache/base/text.h"

namespace kernary {
namespace {

namespace fs = std::filesystem;

/// Removes and gives the first line, without the blanks around it.
std::string_view take_line(std::string_view& source) {
  const std::string_view line = source.substr(0, source.find('\n'));
  source.remove_prefix(std::min(line.size() + 1, source.size()));
  return trim(line);
}

/// The dotted names in a statement, such as "from", ".a.b", "import" and "c".
std::vector<std::string_view> dotted_names(std::string_view text) {
  const auto is_part = [](char c) { return is_word_part(c) || c == '.'; };
  std::vector<std::string_view> names;
  for (const auto* at = text.begin(); (at = std::find_if(at, text.end(), is_part)) != text.end();) {
    const auto* end = std::find_if_not(at, text.end(), is_part);
    names.emplace_back(at, end);
    at = end;
  }
  return names;
}

/// Every module that a file's imports may name. Naming too many does no harm.
std::vector<std::string> imported_names(std::string_view source) {
  std::vector<std::string> modules;
  while (!source.empty()) {
    std::string statement(take_line(source));
    if (!statement.starts_with("import ") && !statement.starts_with("from ")) continue;
    for (bool is_open =
             statement.find('(') != std::string::npos && statement.find(')') == std::string::npos;
         !source.empty() && (is_open || statement.ends_with('\\'));) {
      const std::string_view line = take_line(source);
      is_open = is_open && line.find(')') == std::string_view::npos;
      statement += fmt::format(" {}", line);
    }
    const std::vector<std::string_view> names = dotted_names(statement);
    if (names.size() < 2) continue;
    const std::string package(names[0] == "from" ? names[1] : "");
    for (const std::string_view name : std::span(names).subspan(1)) {
      const bool needs_dot = !package.empty() && !package.ends_with('.');
      modules.push_back(fmt::format("{}{}{}", package, needs_dot ? "." : "", name));
    }
  }
  return modules;
}

/// The files that importing a module would run: its own, and those of the packages above it.
std::vector<fs::path> files_of_module(std::string_view name, fs::path folder,
                                      const fs::path& importer) {
  if (name.starts_with('.')) folder = importer;
  for (; name.starts_with('.'); name.remove_prefix(1)) folder = folder.parent_path();
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const std::string_view part : split(name, '.')) {
    for (fs::path file : {folder / fmt::format("{}.py", part), folder / part / "__init__.py"}) {
      if (fs::is_regular_file(file, ignored)) files.push_back(std::move(file));
    }
    folder /= part;
    if (!fs::is_directory(folder, ignored)) break;
  }
  return files;
}

}  // namespace

std::vector<Directive> find_python_pragmas(std::string_view source) {
  std::vector<Directive> pragmas;
  for (std::size_t number = 1; !source.empty(); ++number) {
    const std::string_view line = take_line(source);
    if (!line.starts_with('#') || !trim(line.substr(1)).starts_with("pragma kernary")) continue;
    Directive pragma{std::string(trim(line.substr(1))), number, 0, 0};
    for (; pragma.text.ends_with('\\') && trim(source).starts_with('#'); ++number) {
      pragma.text.back() = ' ';
      const std::string_view next = take_line(source);
      pragma.text += trim(next.substr(std::min<std::size_t>(next.size(), 1)));
    }
    // Other pragmas stand in strings of C++, which a program hands to a cache by itself.
    const bool repeats = !pragmas.empty() && pragma.text.ends_with("ditto");
    if (repeats || std::ranges::count(dotted_names(pragma.text), "triton") != 0)
      pragmas.push_back(std::move(pragma));
  }
  return pragmas;
}

std::vector<Sources::File> read_python_files(const fs::path& path, std::string content) {
  std::size_t bytes = content.size();
  std::vector<Sources::File> files = {{path, path, std::move(content)}};
  std::set<fs::path> seen = {path};
  for (std::size_t i = 0; i < files.size(); ++i) {
    for (const std::string& name : imported_names(files[i].content)) {
      for (const fs::path& file : files_of_module(name, path.parent_path(), files[i].real_path)) {
        if (!seen.insert(file).second) continue;
        limits::headers.check(files.size());
        files.push_back({file, file, read_source(file)});
        limits::source_bytes.check(bytes += files.back().content.size());
      }
    }
  }
  return files;
}

}  // namespace kernary
