#include "cache/remote/values.h"

#include <cstring>

#include "cache/base/text.h"
#include "cache/store/columns.h"

namespace kernary::remote {
namespace {

/// Takes back what a `Hasher` was given. Each `read` returns false if the bytes run out.
class ValueReader {
 public:
  explicit ValueReader(std::string_view bytes) : rest_(bytes) {}

  bool read(std::int64_t& number) {
    if (rest_.size() < sizeof number) return false;
    std::memcpy(&number, rest_.data(), sizeof number);
    rest_.remove_prefix(sizeof number);
    return true;
  }

  bool read(bool& flag) {
    std::int64_t number = 0;
    if (!read(number)) return false;
    flag = number != 0;
    return true;
  }

  template <class Text>
  bool read(Text& text) {
    std::int64_t size = 0;
    if (!read(size) || size < 0 || size > std::ssize(rest_)) return false;
    text = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return true;
  }

  bool read_to_the_end(auto&... values) { return (read(values) && ...) && rest_.empty(); }

 private:
  std::string_view rest_;
};

std::int64_t checksum_of_value(std::string_view signature, std::string_view body) {
  return Hasher().add(signature).add(body).checksum();
}

}  // namespace

template <class Record>
std::string pack(const Record& record, const std::optional<SecretKey>& signer) {
  const Hasher body = encoded(record);
  const std::string signature = signer ? signer->sign(body.bytes()) : "";
  const std::int64_t checksum = checksum_of_value(signature, body.bytes());
  return std::string(Hasher().add(checksum).add(signature).add(body.bytes()).bytes());
}

template <class Record>
Record unpack(std::string_view value, const Trust& trust, std::string_view what) {
  std::int64_t checksum = 0;
  std::string_view signature;
  std::string_view body;
  const bool is_whole = ValueReader(value).read_to_the_end(checksum, signature, body) &&
                        checksum == checksum_of_value(signature, body);
  Record record;
  if (is_whole) record.origin = trust.check(what, body, signature);

  for (std::int64_t format = format_version; is_whole && format >= 1; --format) {
    std::string_view kind;
    if (!ValueReader(body).read(kind) || kind != kind_of<Record>(format)) continue;
    if constexpr (requires { record.format; }) record.format = format;
    const auto read = [&](auto&... columns) {
      return ValueReader(body).read_to_the_end(kind, columns...);
    };
    if (visit_columns(record, format, read)) return record;
  }
  fail(ErrorCode::damaged, "{} is refused: it is damaged or altered", what);
}

template std::string pack(const Entry&, const std::optional<SecretKey>&);
template std::string pack(const Artifact&, const std::optional<SecretKey>&);
template Entry unpack(std::string_view, const Trust&, std::string_view);
template Artifact unpack(std::string_view, const Trust&, std::string_view);

}  // namespace kernary::remote
