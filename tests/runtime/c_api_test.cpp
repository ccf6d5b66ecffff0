#include <kernary/c_api.h>

#include <thread>

#include "tests/support/allocations.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

/// A vector, and its description.
template <class T, std::uint8_t code>
struct CVector {
  explicit CVector(std::vector<T> given) : values(std::move(given)) {}

  std::vector<T> values;
  std::int64_t size = std::ssize(values);
  DLTensor tensor{values.data(), {kDLCPU, 0}, 1, {code, 8 * sizeof(T), 1}, &size, nullptr, 0};
};
using CFloats = CVector<float, kDLFloat>;

/// An error as "CODE: MESSAGE", which is "0: " for none.
std::string outcome(kernary_error* error) {
  std::string text =
      std::to_string(kernary_error_code(error)) + ": " + kernary_error_message(error);
  kernary_error_free(error);
  return text;
}

template <class... Parts>
auto IsError(kernary_code code, const Parts&... parts) {  // NOLINT(readability-identifier-naming)
  return AllOf(::testing::StartsWith(std::to_string(code) + ": "), HasSubstr(parts)...);
}

class CApi : public Sandbox {
 protected:
  static constexpr const char* ok = "0: ";

  ~CApi() override {
    kernary_cache_free(cache);
    for (const auto& [name, handle] : ops) kernary_op_free(handle);
    for (auto* result : results) kernary_result_free(result);
  }

  kernary_op* op(const std::string& name) {
    if (cache == nullptr) {
      EXPECT_EQ(outcome(kernary_cache_open(&options, &cache)), ok);
    }
    kernary_op*& handle = ops[name];
    if (handle == nullptr) {
      EXPECT_EQ(outcome(kernary_op_open(cache, name.c_str(), &handle)), ok);
    }
    return handle;
  }

  std::string call(const std::string& name, const std::vector<kernary_argument>& arguments,
                   std::size_t capacity = 4) {
    for (auto*& result : results) kernary_result_free(std::exchange(result, nullptr));
    return outcome(kernary_op_call(op(name), arguments.data(), arguments.size(), results.data(),
                                   capacity, &count));
  }

  std::vector<float> floats_in(std::size_t result) {
    const DLTensor& tensor = results.at(result)->dl_tensor;
    const auto* first = static_cast<const float*>(tensor.data);
    return {first, first + tensor.shape[0]};
  }

  static kernary_argument given(const auto& vector, const char* name = nullptr) {
    return kernary_arg_tensor(name, &vector.tensor);
  }

  kernary_cache_options options{.struct_size = sizeof options};
  kernary_cache* cache = nullptr;
  std::map<std::string, kernary_op*> ops;
  std::array<DLManagedTensorVersioned*, 4> results{};
  std::size_t count = 0;
  CFloats x{{1, 2, 3}};
  CFloats y{{10, 20, 30}};
};

TEST_F(CApi, CallsWithNamedArgumentsAndAHitAllocatesNothing) {
  ASSERT_EQ(call("add", {given(x), given(y, "other"), kernary_arg_float("alpha", 0.5)}), ok);
  EXPECT_EQ(count, 1);
  EXPECT_EQ(results[0]->version.major, 1);
  EXPECT_THAT(floats_in(0), ElementsAre(6, 12, 18));

  const std::vector into_y = {given(x), given(y), given(y, "out")};
  ASSERT_EQ(call("add", into_y), ok);
  EXPECT_EQ(count, 0);
  const kernary_op* add = op("add");
  const std::int64_t before = allocations_made();
  kernary_error* error = kernary_op_call(add, into_y.data(), into_y.size(), nullptr, 0, nullptr);
  EXPECT_EQ(allocations_made(), before);
  EXPECT_EQ(outcome(error), ok);
  EXPECT_THAT(y.values, ElementsAre(12, 24, 36));
  kernary_stats stats{};
  ASSERT_EQ(outcome(kernary_cache_stats(cache, &stats)), ok);
  EXPECT_EQ(stats.hits, 1);
  EXPECT_EQ(stats.misses, 2);
}

TEST_F(CApi, TakesEveryKindOfArgumentAndLayout) {
  const std::int64_t first = 0;
  ASSERT_EQ(
      call("sum", {given(x), kernary_arg_ints("dim", &first, 1), kernary_arg_bool("keepdim", true),
                   kernary_arg_dtype("dtype", {kDLFloat, 64, 1})}),
      ok);
  EXPECT_EQ(*static_cast<double*>(results[0]->dl_tensor.data), 6);
  std::int64_t backwards = -1;
  y.tensor.strides = &backwards;
  y.tensor.byte_offset = 8;
  ASSERT_EQ(call("div", {given(y), kernary_arg_int(nullptr, 4),
                         kernary_arg_string("rounding_mode", "floor"), kernary_arg_none("out")}),
            ok);
  const DLTensor& quotient = results[0]->dl_tensor;
  EXPECT_EQ(static_cast<float*>(quotient.data)[2 * quotient.strides[0]], 2);
}

TEST_F(CApi, GivesSeveralResultsIfThereIsRoomAndTheyOutliveTheirCache) {
  const std::array<const DLTensor*, 2> list = {&x.tensor, &y.tensor};
  const std::vector arguments = {kernary_arg_tensors(nullptr, list.data(), 2),
                                 kernary_arg_int(nullptr, 2)};
  EXPECT_THAT(call("foreach_mul", arguments, 1),
              IsError(KERNARY_ERROR_INVALID_ARGUMENT, "2 results", "capacity is 1"));
  EXPECT_EQ(count, 2);
  EXPECT_EQ(results[0], nullptr);
  kernary_cache_free(std::exchange(cache, nullptr));
  ASSERT_EQ(call("foreach_mul", arguments), ok);
  kernary_op_free(std::exchange(ops["foreach_mul"], nullptr));
  EXPECT_THAT(floats_in(0), ElementsAre(2, 4, 6));
  EXPECT_THAT(floats_in(1), ElementsAre(20, 40, 60));
}

TEST_F(CApi, ServesFromABundleAndExplainsAMiss) {
  const std::string bytes = read(bundle("neg(f32[N])"));
  const kernary_bytes embedded{bytes.data(), bytes.size()};
  options.embedded_bundles = &embedded;
  options.embedded_bundle_count = 1;
  options.on_miss = KERNARY_ON_MISS_ERROR;
  uninstall_compilers();
  EXPECT_EQ(call("neg", {given(x)}), ok);
  EXPECT_EQ(outcome(kernary_cache_preload_bundles(cache, {kDLCPU, 0})), ok);
  EXPECT_THAT(outcome(kernary_cache_preload(cache, "neg(i8[2])")), IsError(KERNARY_ERROR_MISS));

  const CVector<double, kDLFloat> doubles({1, 2});
  const kernary_argument argument = given(doubles);
  EXPECT_THAT(call("neg", {argument}), IsError(KERNARY_ERROR_MISS, "dtype is f64"));
  bool is_ready = true;
  EXPECT_EQ(outcome(kernary_op_ready(op("neg"), &argument, 1, &is_ready)), ok);
  EXPECT_FALSE(is_ready);
  kernary_explanation* why = nullptr;
  ASSERT_EQ(outcome(kernary_op_explain(op("neg"), &argument, 1, &why)), ok);
  EXPECT_FALSE(why->hit);
  EXPECT_STREQ(why->guard, "neg(f32[N])");
  ASSERT_EQ(why->difference_count, 1);
  EXPECT_STREQ(why->differences[0].field, "dtype");
  EXPECT_STREQ(why->differences[0].actual, "f64");
  ASSERT_EQ(why->output_count, 1);
  EXPECT_EQ(why->outputs[0].shape[0], 2);
  kernary_explanation_free(why);
  ASSERT_EQ(outcome(kernary_cache_explain(cache, "neg(f32[9])", &why)), ok);
  EXPECT_TRUE(why->hit);
  kernary_explanation_free(why);
}

TEST_F(CApi, RefusesBadTensorsEvenAfterAHit) {
  ASSERT_EQ(call("neg", {given(x)}), ok);
  const auto with = [&](auto spoil) {
    DLTensor tensor = x.tensor;
    spoil(tensor);
    return call("neg", {kernary_arg_tensor(nullptr, &tensor)});
  };
  const auto invalid = [](const char* part) {
    return IsError(KERNARY_ERROR_INVALID_ARGUMENT, part);
  };
  std::array<std::int64_t, 2> negative = {-3};
  std::array<std::int64_t, 2> huge = {INT64_MAX, INT64_MAX};
  EXPECT_THAT(with([](DLTensor& t) { t.data = nullptr; }), invalid("null"));
  EXPECT_THAT(with([](DLTensor& t) { t.shape = nullptr; }), invalid("shape"));
  EXPECT_THAT(with([](DLTensor& t) { t.ndim = -1; }), invalid("shape"));
  EXPECT_THAT(with([](DLTensor& t) { t.ndim = 17; }), invalid("17 dimensions"));
  EXPECT_THAT(with([](DLTensor& t) { t.dtype.lanes = 4; }), invalid("4 lanes"));
  EXPECT_THAT(with([](DLTensor& t) { t.dtype.code = 200; }), invalid("code 200"));
  EXPECT_THAT(with([](DLTensor& t) { t.device.device_type = kDLMetal; }), invalid("device"));
  EXPECT_THAT(with([&](DLTensor& t) { t.shape = negative.data(); }), invalid("negative"));
  EXPECT_THAT(with([&](DLTensor& t) { t.ndim = 2, t.shape = huge.data(); }), invalid("argument 1"));
  EXPECT_EQ(results[0], nullptr);

  kernary_argument constant = given(y, "out");
  constant.read_only = true;
  EXPECT_THAT(call("neg", {given(x), constant}), invalid("read-only"));
  EXPECT_THAT(call("neg", {{.type = 99}}), invalid("type is 99"));
  EXPECT_THAT(call("neg", {kernary_arg_string(nullptr, nullptr)}), invalid("NULL"));
  EXPECT_THAT(call("neg", {given(x), given(x, "ou")}), invalid("unknown argument"));
  EXPECT_THAT(call("neg", std::vector(65, given(x))), invalid("64"));
}

TEST_F(CApi, RefusesNullHandlesAndBadOptions) {
  kernary_op* handle = nullptr;
  const auto invalid = [](const char* part) {
    return IsError(KERNARY_ERROR_INVALID_ARGUMENT, part);
  };
  EXPECT_THAT(outcome(kernary_cache_open(nullptr, nullptr)), invalid("cache is NULL"));
  EXPECT_THAT(outcome(kernary_op_open(nullptr, "neg", &handle)), invalid("cache is NULL"));
  EXPECT_THAT(outcome(kernary_op_call(nullptr, nullptr, 0, nullptr, 0, nullptr)),
              invalid("op is NULL"));
  const auto open = [&](kernary_cache_options changed) {
    return outcome(kernary_cache_open(&changed, &cache));
  };
  constexpr std::size_t size = sizeof options;
  EXPECT_THAT(open({}), invalid("struct_size"));
  EXPECT_THAT(open({.struct_size = size, .bundle_count = 1}), invalid("bundles is NULL"));
  EXPECT_THAT(open({.struct_size = size, .on_miss = 9}), invalid("on_miss"));
  const char* const absent = "absent.kbundle";
  EXPECT_THAT(open({.struct_size = size, .bundles = &absent, .bundle_count = 1}),
              HasSubstr(absent));

  struct {
    kernary_cache_options known{.struct_size = size + 8};
    std::int64_t later = 1;
  } newer;
  EXPECT_THAT(outcome(kernary_cache_open(&newer.known, &cache)), invalid("upgrade"));
  newer.later = 0;
  ASSERT_EQ(outcome(kernary_cache_open(&newer.known, &cache)), ok);
  EXPECT_THAT(outcome(kernary_op_open(cache, "negg", &handle)), invalid("neg"));
  EXPECT_EQ(handle, nullptr);
}

TEST_F(CApi, BadDataIsAnErrorThatLeavesNoResult) {
  const CVector<std::int32_t, kDLInt> integers({1, 0});
  EXPECT_THAT(call("remainder", {given(integers), given(integers)}),
              IsError(KERNARY_ERROR_BAD_DATA, "division by zero"));
  EXPECT_EQ(results[0], nullptr);
  EXPECT_EQ(count, 0);
}

TEST_F(CApi, UsesTheHostsCallbacks) {
  struct Seen {
    std::string log;
    std::vector<char> arena = std::vector<char>(1 << 20);
    int blocks = 0;
    std::int64_t units = 0;
  } seen;
  options.context = &seen;
  options.log = [](void* context, const char* line) { static_cast<Seen*>(context)->log += line; };
  options.allocate = [](void* context, std::size_t bytes, DLDevice) -> void* {
    Seen& host = *static_cast<Seen*>(context);
    if (bytes > host.arena.size()) return nullptr;
    ++host.blocks;
    return host.arena.data();
  };
  options.release = [](void* context, void*, DLDevice) { --static_cast<Seen*>(context)->blocks; };
  options.parallel_for = [](void* context, std::int64_t units, std::int64_t, kernary_work work,
                            const void* job) {
    std::jthread(work, job, 0, units / 2).join();
    work(job, units / 2, static_cast<Seen*>(context)->units = units);
  };
  ASSERT_EQ(call("neg", {given(CFloats(std::vector<float>(100'000, 1)))}), ok);
  EXPECT_EQ(std::ranges::count(floats_in(0), -1), 100'000);
  EXPECT_THAT(seen.log, HasSubstr("miss"));
  EXPECT_EQ(seen.blocks, 1);
  EXPECT_EQ(seen.units, 100'000);
  EXPECT_THAT(call("neg", {given(CFloats(std::vector<float>(300'000)))}),
              IsError(KERNARY_ERROR_OUT_OF_MEMORY));
  EXPECT_EQ(seen.blocks, 0);
  EXPECT_EQ(outcome(kernary_cache_wait(cache)), ok);
}

TEST(CApiCodes, AreThoseOfCpp) {
  using enum ErrorCode;
  for (const auto& [c, cpp] : {std::pair(KERNARY_ERROR_INVALID_ARGUMENT, invalid_argument),
                               {KERNARY_ERROR_MISS, miss},
                               {KERNARY_ERROR_COMPILE, compile},
                               {KERNARY_ERROR_LOAD, load},
                               {KERNARY_ERROR_BAD_DATA, bad_data},
                               {KERNARY_ERROR_OUT_OF_MEMORY, out_of_memory},
                               {KERNARY_ERROR_IO, io},
                               {KERNARY_ERROR_DAMAGED, damaged},
                               {KERNARY_ERROR_UNTRUSTED, untrusted},
                               {KERNARY_ERROR_DEVICE, device},
                               {KERNARY_ERROR_INTERRUPTED, interrupted},
                               {KERNARY_ERROR_INTERNAL, internal}}) {
    EXPECT_EQ(static_cast<int>(c), static_cast<int>(cpp));
  }
}

}  // namespace
}  // namespace kernary::test
