#include "cache/base/compression.h"

#include <zstd.h>

#include "cache/base/text.h"

namespace kernary {

std::string compressed(std::string_view text) {
  std::string frame(ZSTD_compressBound(text.size()), '\0');
  const std::size_t size =
      ZSTD_compress(frame.data(), frame.size(), text.data(), text.size(), ZSTD_CLEVEL_DEFAULT);
  if (ZSTD_isError(size) != 0) fail("cannot compress: {}", ZSTD_getErrorName(size));
  frame.resize(size);
  return frame;
}

std::string decompressed(std::string_view frame) {
  // The codes for an unknown size and for a bad frame are larger still.
  constexpr std::size_t most_bytes = std::size_t{1} << 28;
  const auto size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  std::string text(size <= most_bytes ? size : 0, '\0');
  if (size > most_bytes ||
      ZSTD_decompress(text.data(), text.size(), frame.data(), frame.size()) != size) {
    fail("the compressed text is damaged");
  }
  return text;
}

}  // namespace kernary
