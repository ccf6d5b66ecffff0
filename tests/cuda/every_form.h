#pragma once

#include <regex>
#include <string>
#include <vector>

namespace kernary::test {

/// Calls that between them reach each kernel of each built-in that is not elementwise. They are
/// valid with the command's seeded values, whose integers are from 1 to 100.
inline std::vector<std::string> calls_of_every_form() {
  return {
      "sum(f32[2,20001], dim=[1])",
      "sum(bf16[700,41], dim=[0])",
      "sum(c64[3,9,35]{strides=[400,40,1]}, dim=[0,2], keepdim=true)",
      "sum(i8[5,0], dim=[1])",
      "mean(f64[300,3], dim=[1])",
      "prod(i32[3,4,9], dim=1)",
      "amax(f16[9,130], dim=[1])",
      "amin(i64[2,33,70], dim=[1])",
      "argmax(f32[70,150]{strides=[1,70]})",
      "argmin(i8[900,19], dim=0)",
      "any(bool[40,2], dim=[1])",
      "all(u8[3,40], dim=[0])",
      "var(f32[5,1001], dim=[1])",
      "cumsum(f32[2,4999], 1)",
      "cumsum(i32[2,75,10], 1)",
      "softmax(f32[19,37], 1)",
      "softmax(f16[37,19], 0)",
      "log_softmax(f64[2,1500], 1)",
      "layer_norm(f32[3,5,50]{strides=[300,60,1]}, [5,50], f32[5,50], f32[5,50])",
      "rms_norm(bf16[7,264], [264], bf16[264])",
      "cat([f32[2,3], f16[2,0], f32[2,1500]{strides=[1,2]}], 1)",
      "foreach_add([f32[5000], f16[3], f32[]], [f32[5000], f16[3], f32[]], alpha=2)",
      // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): one call, on several lines.
      "adamw([f32[4999], f32[3]], [f32[4999], f32[3]], [f32[4999], f32[3]], [f32[4999], f32[3]], "
      "[], "
      "[i64[], i64[]], lr=0.1, beta1=0.9, beta2=0, weight_decay=0.1, eps=1e-8)",
      "index_select(f16[3,101,7], 1, i32[60])",
      "gather(f32[101,9], 0, i64[200,7])",
      "embedding(i64[4,5], c128[101,33])",
      "index(f32[101,3,101], [i64[9,1], none, i32[40]])",
      "index_put(f32[101,3], [i64[500]], f32[3], true)",
      // Whole words, because an atomic byte is exchanged with its neighbours.
      "index_put(i8[104,3], [i64[500]], i8[500,1], true)",
      "index_put(f64[70,3], [bool[70]], f64[3])",
      "matmul(f32[2,70,19], f32[19,67])",
      "matmul(c64[3,1,20], c64[3,20,17])",
      "linear(f32[2,50], f32[33,50], f32[33])",
      "linear(bf16[9,50], bf16[65,50])",
      "rope(f32[2,3,8], f32[3,8], f32[3,8])",
  };
}

inline std::string on_cuda(const std::string& call) {
  return std::regex_replace(call, std::regex(R"(\w+\[[0-9,]*\])"), "$&@cuda");
}

}  // namespace kernary::test
