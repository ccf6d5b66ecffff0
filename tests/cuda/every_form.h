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
      "embedding(i64[9], f16[101,36])",
      "index(u8[101,32], [i64[9]])",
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
      "matmul(f32[3,300], f32[300,20])",
      "packed_linear(f32[7,150], f32[2,150,16], f32[20], features=20)",
      "packed_conv2d(f32[2,5,6,7], f32[2,3,2,5,16], f32[20], [2,1], [1,1], features=20)",
      "conv2d(f32[2,6,7,9], f32[4,3,3,2], f32[4], [1,2], [1,0], [2,1], 2)",
      "conv2d(f16[2,5,7,9], f16[5,1,3,3], padding=same, groups=5)",
      "conv1d(f32[2,3,70], f32[4,3,5], stride=2, padding=3)",
      "max_pool1d(f32[2,3,11], 3)",
      "max_pool2d(f32[2,3,8,9], 3, 2, 1, ceil_mode=true)",
      "avg_pool1d(f32[3,11], 3, 2, 1)",
      "avg_pool2d(f16[2,3,8,9], [3,2], padding=1, count_include_pad=false)",
      "adaptive_avg_pool1d(f32[2,3,11], 4)",
      "adaptive_avg_pool2d(f32[2,3,8,9], [3,1])",
      "adaptive_max_pool1d(f32[2,3,11], 4)",
      "adaptive_max_pool2d(f32[2,3,8,9], [3,11])",
      "batch_norm(f32[2,3,4,5], f32[3], f32[3], f32[3], f32[3], eps=100.0)",
      "group_norm(f32[2,6,9,15], 2, f32[6], f32[6])",
      "pad(f32[2,3,4], [1,-1,2,0], value=5)",
      "pad(i16[2,3,4], [1,3], mode=reflect)",
      "interpolate(f32[2,3,4,5], [7,3], mode=bilinear)",
      "interpolate(f32[2,3,4,5], [7,3], mode=bicubic)",
      "interpolate(f16[2,3,4], scale_factor=2)",
      "tril(f32[2,4,5], 1)",
      "triu(bool[4,5])",
      "arange(3, 20, 4, device=cpu)",
      "full([2,3], 1.5, device=cpu)",
      "scaled_dot_product_attention(f32[2,19,40], f32[2,35,40], f32[2,35,130], f32[19,35])",
      "scaled_dot_product_attention(f32[2,3,8], f32[1,5,8], f32[1,5,8], is_causal=true)",
      "scaled_dot_product_attention(f16[2,2,1,8], f16[2,2,5,8], f16[2,2,5,8], bool[2,1,1,5])",
  };
}

inline std::string on_cuda(const std::string& call) {
  const std::string moved = std::regex_replace(call, std::regex("device=cpu"), "device=cuda");
  return std::regex_replace(moved, std::regex(R"(\w+\[[0-9,]*\])"), "$&@cuda");
}

}  // namespace kernary::test
