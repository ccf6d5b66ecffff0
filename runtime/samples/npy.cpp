#include "runtime/samples/npy.h"

#include <algorithm>
#include <fstream>

#include "cache/base/checked.h"
#include "cache/base/scanner.h"
#include "cache/base/text.h"
#include "compiler/plan/promotion.h"
#include "runtime/samples/elements.h"

namespace kernary {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view magic = "\x93NUMPY";

/// NumPy's name for a dtype, without the byte order: "f4".
std::string type_code(DType dtype) {
  const char letter = info(dtype).library_name.front();
  return fmt::format("{}{}", letter, size_of(dtype));
}

struct Header {
  TensorMeta meta;
  bool big_endian;
};

DType dtype_from(const std::string& description) {
  const bool has_order = description.find_first_of("<>|=") == 0;
  DTypeSet known;
  for (const DTypeInfo& row : dtype_table) {
    if (npy_dtype(row.dtype) != row.dtype) continue;
    if (description.substr(has_order ? 1 : 0) == type_code(row.dtype)) return row.dtype;
    known |= DTypeSet(row.dtype);
  }
  fail("its dtype '{}' is not supported; the dtypes are {}", printable(description),
       to_string(known));
}

Header parse_header(std::string_view text) {
  std::optional<std::string> description;
  std::optional<bool> fortran_order;
  std::optional<std::vector<std::int64_t>> sizes;
  Scanner in(trim(text));
  in.expect("{");
  in.items_until("}", [&] {
    const std::string key = in.quoted();
    in.expect(":");
    if (key == "descr") {
      if (in.peek() == '[') fail("it holds a structured array, which is not supported");
      description = in.quoted();
    } else if (key == "fortran_order") {
      fortran_order = in.accept("True");
      if (!*fortran_order) in.expect("False");
    } else if (key == "shape") {
      in.expect("(");
      sizes.emplace();
      in.items_until(")", [&] {
        sizes->push_back(in.integer());
        in.accept("L");  // Python 2 wrote these.
      });
    } else {
      in.error("its header has the unknown key " + key);
    }
  });
  if (!description || !fortran_order || !sizes)
    fail("its header lacks descr, fortran_order or shape");
  std::vector<std::int64_t> strides;
  for (std::int64_t step = 1; const std::int64_t size : *sizes) {
    if (*fortran_order) strides.push_back(step);
    step = checked_multiply(step, std::max<std::int64_t>(size, 1));
  }
  return {TensorMeta(dtype_from(*description), *sizes, {.strides = strides}),
          description->starts_with('>')};
}

/// Opens the file, and leaves it at the first element.
Header read_header(std::ifstream& file, const fs::path& path) {
  // Before it is opened, which for a pipe would wait.
  if (std::error_code ignored; fs::is_other(path, ignored) || fs::is_directory(path, ignored)) {
    fail(ErrorCode::io, "cannot read {}: it is not a regular file", path.string());
  }
  file.open(path, std::ios::binary);
  if (!file) fail_on_file("read", path);
  try {
    auto left = static_cast<std::int64_t>(fs::file_size(path));
    const auto take = [&](std::int64_t count) {
      if (count > left) fail("it is cut off in its header");
      std::string bytes(count, '\0');
      file.read(bytes.data(), count);
      left -= count;
      return bytes;
    };
    if (left == 0) fail("it is empty");
    const std::string start = take(std::min(left, std::ssize(magic)));
    if (start.starts_with("PK"))
      fail("it is a zip archive, as savez and torch.save write; use numpy.save");
    if (!magic.starts_with(start)) fail("it is not a .npy file");
    const int version = static_cast<unsigned char>(take(2)[0]);
    if (version < 1 || version > 3) fail("its .npy format version {} is unknown", version);
    std::int64_t length = 0;
    for (int shift = 0; const unsigned char byte : take(version == 1 ? 2 : 4)) {
      length |= std::int64_t{byte} << std::exchange(shift, shift + 8);
    }
    limits::npy_header_bytes.check(length);
    const std::string text = take(length);
    // Every element would be read from the wrong place.
    if (text.ends_with('\r'))
      fail("its line ends were changed, as if it were text; copy it as binary");
    Header header = parse_header(text);
    const std::int64_t needed =
        header.meta.numel() * static_cast<std::int64_t>(size_of(header.meta.dtype()));
    if (left < needed) {
      fail("it is cut off: {} needs {} bytes of data, and there are {}", to_string(header.meta),
           needed, left);
    }
    return header;
  } catch (const Error& error) {
    fail_within("cannot read " + path.string(), error);
  }
}

std::string header_for(DType dtype, const TensorMeta& meta, bool fortran_order) {
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': {}, 'shape': ({}{}), }}",
                                 size_of(dtype) == 1 ? '|' : '<', type_code(dtype),
                                 fortran_order ? "True" : "False", fmt::join(meta.sizes(), ", "),
                                 meta.rank() == 1 ? "," : "");
  constexpr std::size_t preamble = magic.size() + 4;
  text.append(63 - ((preamble + text.size()) % 64), ' ') += '\n';
  return std::string(magic) +
         std::string{1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)} +
         text;
}

bool is_dense(const TensorMeta& meta, bool fortran_order) {
  std::int64_t step = 1;
  for (std::size_t i = 0; i < meta.rank(); ++i) {
    const std::size_t dim = fortran_order ? i : meta.rank() - 1 - i;
    if (meta.sizes()[dim] != 1 && meta.strides()[dim] != step) return false;
    step *= meta.sizes()[dim];
  }
  return true;
}

}  // namespace

DType npy_dtype(DType dtype) {
  return dtype == DType::bf16 || !info(dtype).has_arithmetic ? DType::f32 : dtype;
}

Tensor read_npy(const fs::path& path) {
  std::ifstream file;
  const auto [meta, big_endian] = read_header(file, path);
  Tensor tensor = allocate_on_host(meta);
  const std::span bytes(static_cast<char*>(tensor.data()), meta.numel() * size_of(meta.dtype()));
  if (!file.read(bytes.data(), std::ssize(bytes))) fail_on_file("read", path);
  const std::size_t word = size_of(real_part(meta.dtype()));
  for (std::size_t at = 0; big_endian && at < bytes.size(); at += word) {
    std::ranges::reverse(bytes.subspan(at, word));
  }
  return tensor;
}

void fill_in_from_files(Guard& call) {
  for_each_tensor(call, [](const std::string&, TensorPattern& tensor) {
    if (tensor.file.empty()) return;
    std::ifstream file;
    TensorPattern stored = pattern_of(read_header(file, tensor.file).meta);
    tensor.dtype = stored.dtype;
    tensor.sizes = std::move(stored.sizes);
    tensor.strides = std::move(stored.strides);
    tensor.file.clear();
  });
}

void write_npy(Replacement& file, const TensorView& tensor) {
  const bool widens = npy_dtype(tensor.dtype()) != tensor.dtype();
  const std::size_t bytes = size_of(tensor.dtype());
  for (const bool fortran_order : {false, true}) {
    if (widens || !is_dense(tensor, fortran_order)) continue;
    file.write(header_for(tensor.dtype(), tensor, fortran_order));
    return file.write({static_cast<const char*>(tensor.data()), tensor.numel() * bytes});
  }
  std::string content = header_for(npy_dtype(tensor.dtype()), tensor, false);
  for_each_element(tensor, [&](const char* element) {
    if (widens) {
      const auto value = static_cast<float>(load_float(element, tensor.dtype()));
      content.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      content.append(element, bytes);
    }
  });
  file.write(content);
}

}  // namespace kernary
