#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace kernary {

/// Whether a built-in had this source digest in the release that wrote format 1. A cache holds no
/// declarations, so nothing else tells its entries from those of a user's op with the same name.
inline bool was_built_in_at_format_1(std::string_view source) {
  static constexpr auto prefixes = std::to_array<std::string_view>(
      {"015754b4d84b56c6", "01dd1594840efc06", "03acdf0b82bfa52d", "0410e7b82edf49e3",
       "0ab905608e45ee9d", "11c69489b1412b1f", "12804c9323d4e824", "1496a7257da0023d",
       "17ff1e47d9a58e19", "18084e5ef965906f", "1db22310f6fc8d0e", "21dd73f317a3aac9",
       "258581c35305e4f5", "2c1401d9f089120c", "2c6c4be5d9402885", "2eeafa9faab3aae4",
       "317fd84d009ba1e6", "31a5bb61b7b3109f", "411096a55f597092", "47922f75c5a2da93",
       "54fdf77eea10fd61", "558166d2ea926404", "570109bcb3271e34", "578e66ec19144130",
       "57ea710a7971f415", "58924baf8e47dcc6", "5e14097138c60fe4", "6391259d78f3e280",
       "64a902cc3333c291", "6bffe30b3fc72c39", "6edd8232b94c7d0a", "72b6a3d399844563",
       "73a27d98e3f7c009", "758b462e378b4f5a", "77854c2701871118", "7de1c707cf557660",
       "7f425bb4288ce77b", "80d035c75b433aee", "828caaaf7282acd5", "83693a1a5612e164",
       "8699f31321ab742e", "87e1bf6ec2d2c0fb", "8eb239b9fca886b1", "99305b8b0bc09ee9",
       "9bccf18cb7b03edd", "9dc70964876736ce", "a0018ca4936ff99d", "afe278d81c25dfa9",
       "b11b575140f96715", "b4b8f92a172ac905", "b588aae724ee25a5", "b61149df2ed8cec8",
       "b7cca509b486783a", "bea80927553585ff", "c0eb277c9d0ccb25", "c148becc71821e13",
       "c32ef575ce8aef4d", "cafb32300cafd349", "ce9cefa95b027990", "d076a9ffbdd303e9",
       "d09b2f7cde3a572e", "d583efece952c015", "d684b3fae0d0e39a", "db743ecd368edfc0",
       "e0949479cfe8dabf", "e0de138310d7e3bb", "e59e3e23ac15f0fe", "e64def851bbdb405",
       "e6cbd27f9d00763d", "e98d279cf863c674", "ec6962f2b2b2102d", "f1e38358a7d89b35",
       "f4ebf1d702160355", "f61534ce6659bfd2", "f8b17345fae7e3f0"});
  return std::ranges::binary_search(prefixes, source.substr(0, prefixes.front().size()));
}

}  // namespace kernary
