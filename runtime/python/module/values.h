#pragma once

#include <kernary/op.h>
#include <nanobind/nanobind.h>

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kernary::python {

// Each makes the Python object of the same name, whose class is in kernary/_values.py.
nanobind::object to_python(std::span<const Difference> differences);
nanobind::object to_python(const Explanation& explanation);

nanobind::tuple tuple_of(std::span<const std::int64_t> integers);

/// Bytes that are not UTF-8, as in a path or a compiler's output, are escaped.
nanobind::object text_of(std::string_view bytes);
nanobind::list texts_of(std::span<const std::string> texts);

/// Throws, with the argument's name, on anything but a str, bytes or os.PathLike.
std::filesystem::path path_of(nanobind::handle path, std::string_view argument);
/// Takes one path, or an iterable of them.
std::vector<std::filesystem::path> paths_of(nanobind::handle paths, std::string_view argument);
/// Takes one str, or an iterable of them.
std::vector<std::string> strings_of(nanobind::handle values);

}  // namespace kernary::python
