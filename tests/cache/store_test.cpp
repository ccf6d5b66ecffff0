#include "cache/store/store.h"

#include "cache/recipe/recipe.h"
#include "cache/store/cache_file.h"
#include "tests/support/guards.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

using StoreTest = Sandbox;
using Source = Recipe::Operand::Source;

TEST(Recipe, KeepsSymbolsGridsAndSeveralLaunches) {
  const Expr n = Expr::symbol("N");
  const Expr blocks = Expr::apply(Expr::Operator::ceil_divide, n, 256);
  const Recipe recipe{.outputs = {{DType::bf16, {n, 3}, {3, 1}, ""}, {DType::i64, {}, {}, "out"}},
                      .workspace_bytes = blocks * 4,
                      .launches = {{"first",
                                    1,
                                    {{Source::tensor, "tensors", 2}, {Source::workspace}},
                                    {n},
                                    Recipe::Grid{{blocks, 1, 1}, {256, 1, 1}, 1024}},
                                   {"second",
                                    Expr::apply(Expr::Operator::less, 256, n),
                                    {{Source::integer, "alpha", 0, -128, 127}, {Source::status}},
                                    {},
                                    Recipe::Range{n, 8}}},
                      .errors = {"index out of range"}};
  const Recipe read = parse_recipe(to_json(recipe));
  EXPECT_EQ(read, recipe);
  Symbols symbols;
  symbols.set("N", 257);
  EXPECT_EQ(read.workspace_bytes.evaluate(symbols), 8);
}

TEST(Recipe, RefusesWhatItCannotEvaluate) {
  Symbols symbols;
  symbols.set("N", INT64_MAX);
  EXPECT_THAT([&] { return (Expr::symbol("N") * 2).evaluate(symbols); }, Fails("overflow"));
  EXPECT_THAT([] { parse_recipe(R"({"version": 3, "abi": 1})"); }, Fails("newer"));
  EXPECT_THAT([] { parse_recipe("{"); }, Fails("malformed"));
}

TEST(GuardKey, IsTheSameInEveryRelease) {
  const GuardKey key = key_of(bound("add(f32[B,768], f32[768])"));
  EXPECT_EQ(key.mask, 0b110);
  // XXH3 of the bytes that docs/formats.md describes, from the reference implementation.
  EXPECT_EQ(key.signature, -4938214805056019461);
  EXPECT_EQ(key.bucket, 4589920830891687503);
}

TEST_F(StoreTest, NoticesAChangeToAnyColumn) {
  const Artifact artifact{"key",    "program", "compiler", "target",
                          "family", "plan",    "source",   {"\0\1", 2}};
  const Entry entry{"op", {1, 2, 3}, "guard", "target", "source", 1, "compiler", "recipe", "key"};
  CacheFile::create("store");
  const auto store = Store::open_cache("store");
  for (const std::string column :
       {"guard", "target", "source", "revision", "compiler", "recipe", "artifact"}) {
    execute_sql("store", "DELETE FROM entries");
    store->insert(entry, std::array{&artifact});
    EXPECT_FALSE(store->entries_at(entry.key).at(0).damaged);
    execute_sql("store", "UPDATE entries SET " + column + " = 7");
    EXPECT_TRUE(store->entries_at(entry.key).at(0).damaged) << column;
  }
  EXPECT_EQ(store->artifact("key").value().image, artifact.image);
  execute_sql("store", "UPDATE artifacts SET image = x'0002'");
  EXPECT_TRUE(store->artifact("key").value().damaged);
}

TEST_F(StoreTest, SaysWhyAFileIsNoBundle) {
  const auto open = [](const char* path) { return [=] { Store::open_bundle(path); }; };
  write("text", std::string(5000, 'x'));
  write("empty", "");
  write("foreign", "");
  execute_sql("foreign", "CREATE TABLE other (x)");
  const std::string whole = read(bundle("neg(f32[2])", "newer"));
  write("cut", whole.substr(0, whole.size() / 2));
  execute_sql("newer", "PRAGMA user_version = 3");
  for (const char* path : {"text", "empty", "foreign"})
    EXPECT_THAT(open(path), Fails("is not a Kernary bundle"));
  EXPECT_THAT(open("missing"), Fails("missing", "No such file"));
  EXPECT_THAT(open("."), Fails("not a regular file"));
  EXPECT_THAT(open("cut"), Fails("damaged or cut off"));
  EXPECT_THAT(open("newer"), Fails("newer format 3"));
}

}  // namespace
}  // namespace kernary::test
