#include <kernary/testing.h>

using kernary::testing::IsCoveredBy;
using kernary::testing::MissesOn;
using kernary::testing::read_calls;

// Run from the folder that holds model.kbundle and production_calls.txt.
TEST(Bundle, CoversProduction) {
  EXPECT_THAT(read_calls("production_calls.txt"), IsCoveredBy("model.kbundle"));
}

TEST(Guard, RefusesATransposedBatch) {
  EXPECT_THAT("add(f32[8,768]{strides=[1,8]}, f32[768])",
              MissesOn("add(f32[B,768], f32[768])", kernary::Field::strides));
}
