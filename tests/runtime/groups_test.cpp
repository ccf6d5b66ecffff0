#include <deque>

#include "cache/guard/notation.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

TEST(Groups, AreThoseOfPyTorch) {
  for (const Json& row : oracle_rows("groups.jsonl")) {
    SCOPED_TRACE(row.dump());
    std::deque<TensorView> tensors;
    std::vector<TensorList> lists;
    for (const Json& texts : row["lists"]) {
      TensorList& list = lists.emplace_back();
      for (const Json& text : texts) {
        list.push_back(nullptr);
        if (text.is_null()) continue;
        Scanner in(text.get_ref<const std::string&>());
        const TensorMeta meta = meta_of(std::get<TensorPattern>(parse_value(in)));
        list.back() = &tensors.emplace_back(static_cast<void*>(nullptr), meta);
      }
    }
    if (row.contains("error")) {
      EXPECT_THAT([&] { group_by_device_and_dtype(lists); }, Fails("lists["));
      continue;
    }
    const auto groups = group_by_device_and_dtype(lists, true);
    ASSERT_EQ(groups.size(), row["groups"].size());
    for (const Json& expected : row["groups"]) {
      const TensorGroup& group = groups.at({parse_device(expected["device"].get<std::string>()),
                                            parse_dtype(expected["dtype"].get<std::string>())});
      EXPECT_EQ(Json(group.indices), expected["indices"]);
      for (std::size_t i = 0; i < lists.size(); ++i) {
        TensorList own;
        for (const std::size_t index : group.indices) {
          if (!lists[i].empty()) own.push_back(lists[i][index]);
        }
        EXPECT_EQ(group.lists.at(i), own);
      }
    }
    EXPECT_THAT(group_by_device_and_dtype(lists).begin()->second.indices, IsEmpty());
  }
}

}  // namespace
}  // namespace kernary::test
