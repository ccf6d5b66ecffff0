// The first promise, for C++: a program that follows a release's manual keeps working. It links
// only the shared library. Change a test here only together with an upgrade step in CHANGELOG.md.

#include <kernary/dlpack.h>
#include <kernary/kernary.h>
#include <kernary/testing.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <unordered_set>

namespace {

using namespace kernary;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
namespace fs = std::filesystem;

fs::path sample(const char* name) { return fs::path(KERNARY_SAMPLES) / name; }

std::vector<float> floats_of(const TensorView& tensor) {
  return {tensor.data<float>(), tensor.data<float>() + tensor.numel()};
}

template <class... Values>
std::string printed(const Values&... values) {
  std::ostringstream text;
  ((text << values << ' '), ...);
  return text.str();
}

class ReleasedProgram : public ::testing::Test {
 protected:
  void SetUp() override { fs::create_directory(folder); }
  void TearDown() override { fs::remove_all(folder); }

  fs::path folder = fs::temp_directory_path() / ("kernary-program-" + std::to_string(::getpid()));
  std::vector<float> numbers = {1, 2, 3};
  TensorView x{numbers.data(), {3}};
};

TEST_F(ReleasedProgram, DescribesTensors) {
  const std::array dtypes = {DType::boolean, DType::u8,  DType::i8,  DType::i16,
                             DType::i32,     DType::i64, DType::f16, DType::bf16,
                             DType::f32,     DType::f64, DType::c64, DType::c128};
  for (const DType dtype : dtypes) EXPECT_EQ(parse_dtype(to_string(dtype)), dtype);
  static_assert(dtype_of<std::complex<float>>() == DType::c64 && max_rank >= 16);
  EXPECT_EQ(size_of(DType::bf16), 2);
  EXPECT_EQ(parse_device("cuda:1"), (Device{.type = DeviceType::cuda, .index = 1}));
  EXPECT_EQ(printed(DType::f16, Device::meta(), Field::rank), "f16 meta rank ");

  const DispatchKeySet keys =
      (DispatchKeySet{"CPU"} | DispatchKeySet{"AutogradCPU"}).with("Negative");
  EXPECT_EQ(parse_dispatch_keys(to_string(keys)), keys);
  EXPECT_TRUE(keys.has("Negative") && DispatchKeySet().empty());
  EXPECT_EQ(keys.highest(), "AutogradCPU");
  EXPECT_THAT((keys - DispatchKeySet{"Autograd"}).names(), ElementsAre("CPU", "Negative"));
  EXPECT_EQ(printed(DispatchKeySet{"CPU"}), "[CPU] ");

  const TensorOptions options{.strides = Strides{1, 2},
                              .device = Device::cpu(),
                              .keys = DispatchKeySet::default_for(DeviceType::cpu),
                              .requires_grad = true};
  const TensorMeta meta(DType::f32, Ints{2, 3}, options);
  EXPECT_EQ(to_string(meta), "f32[2,3]{strides=[1,2],requires_grad}");
  EXPECT_TRUE(meta.dtype() == DType::f32 && meta.device() == Device::cpu() && meta.requires_grad());
  EXPECT_TRUE(meta.keys() == options.keys && meta.rank() == 2 && meta.numel() == 6);
  EXPECT_TRUE(meta.sizes()[1] == 3 && meta.strides()[1] == 2);
  EXPECT_TRUE(TensorView(std::as_const(numbers).data(), {3}).read_only());
  const auto owner = std::make_shared<float>(5);
  EXPECT_EQ(Tensor(TensorView(owner.get(), TensorMeta(DType::f32, {})), owner).data(), owner.get());
}

TEST_F(ReleasedProgram, NamesStreams) {
  const Stream stream(Device::cuda(1), 0x1000);
  const PackedStream packed = stream.pack();
  EXPECT_TRUE(packed.stream_id == 0x1000 && packed.device_index == 1 && packed.device_type == 1);
  EXPECT_EQ(CudaStream::wrap(CudaStream(stream).handle(), 1), Stream::unpack(packed));
  EXPECT_EQ(std::unordered_set({stream, stream, Stream(Device::cpu())}).size(), 2);
  EXPECT_EQ(printed(stream), to_string(stream) + " ");
  const StreamGuard guard(stream);
  EXPECT_EQ(current_stream(stream.device()).id(), 0x1000);
  synchronize(Device::cpu());
  synchronize(Stream(Device::cpu()));
}

TEST_F(ReleasedProgram, CallsOps) {
  std::string log;
  int allocations = 0;
  const Allocator allocator = [&](std::size_t bytes, Device /*device*/) {
    ++allocations;
    return std::shared_ptr<void>(std::make_shared<double[]>(bytes));  // NOLINT(*-c-arrays)
  };
  const ParallelFor in_one_go = [](std::int64_t count, std::int64_t /*grain*/, const auto& work) {
    work(0, count);
  };
  const Cache cache(CacheOptions{.dir = folder / "cache",
                                 .bundles = {},
                                 .embedded_bundles = {},
                                 .kernels = {sample("ops.cpp")},
                                 .on_miss = OnMiss::compile,
                                 .record = folder / "calls.txt",
                                 .log = [&](std::string_view message) { log += message; },
                                 .threads = 1,
                                 .allocator = allocator,
                                 .parallel_for = in_one_go,
                                 .cache_size = 1'000'000'000,
                                 .remote = "",
                                 .trust = {},
                                 .sign = ""});
  const Op add = cache.op("add");
  EXPECT_EQ(add.name(), "add");
  EXPECT_FALSE(add.ready(x, x));
  const Tensor sum = add(x, x, arg("alpha", 2), Stream(Device::cpu()));
  EXPECT_THAT(floats_of(sum), ElementsAre(3, 6, 9));
  EXPECT_EQ(allocations, 1);
  add(sum, 0.5, out(sum));
  EXPECT_THAT(floats_of(add(std::vector<Argument>{sum, x})), ElementsAre(4.5, 8.5, 12.5));
  EXPECT_THAT(floats_of(cache.op("sum")(x, arg("dim", {0}), arg("keepdim", true),
                                        arg("dtype", DType::f32))),
              ElementsAre(6));
  EXPECT_THAT(floats_of(cache.op("clamp")(x, std::nullopt, 2)), ElementsAre(1, 2, 2));
  EXPECT_THAT(floats_of(cache.op("div")(x, 2, arg("rounding_mode", "floor"))),
              ElementsAre(0, 1, 1));

  const TensorMeta row(DType::f32, {3});
  const Launcher axpy = add.bind(row, row, arg("alpha", 0.0), out(row));
  axpy(numbers.data(), numbers.data(), 0.5, sum.data<float>());
  EXPECT_THAT(floats_of(sum), ElementsAre(1.5, 3, 4.5));

  const std::map<DeviceAndDType, TensorGroup> groups =
      group_by_device_and_dtype(std::array{TensorList{&x, &sum}}, true);
  const TensorGroup& group = groups.at({.device = Device::cpu(), .dtype = DType::f32});
  EXPECT_THAT(group.indices, ElementsAre(0, 1));
  const std::vector<Tensor> tripled = cache.op("foreach_triple").run_all(group.lists.at(0));
  cache.op("foreach_triple")(tripled, out(tripled));
  EXPECT_THAT(floats_of(tripled.at(0)), ElementsAre(9, 18, 27));

  const Stats stats = cache.stats();
  EXPECT_TRUE(stats.hits + stats.misses > stats.compiles &&
              stats.misses_by_reason.at(Field::op) > 0);
  EXPECT_THAT(log, HasSubstr("add("));
  EXPECT_THAT(kernary::testing::read_calls(folder / "calls.txt"), Not(IsEmpty()));
}

TEST_F(ReleasedProgram, ExplainsMisses) {
  const Cache cache(
      {.dir = folder, .bundles = {sample("sample.kbundle")}, .on_miss = OnMiss::error});
  cache.preload();
  cache.preload(Device::cpu());
  cache.preload("triple(f32[3])");
  const Explanation hit = cache.op("triple").explain(x);
  EXPECT_TRUE(hit.hit && hit.differences.empty() && hit.call == hit.guard);
  EXPECT_TRUE(hit.origin == sample("sample.kbundle") && hit.outputs.at(0).numel() == 3);
  try {
    cache.preload("add(f32[65], f32[65], alpha=1.0)");
    ADD_FAILURE() << "it did not miss";
  } catch (const MissError& miss) {
    const Difference difference = miss.differences().at(0);
    EXPECT_EQ(difference, (Difference{.argument = "self",
                                      .field = Field::constraint,
                                      .expected = difference.expected,
                                      .actual = difference.actual}));
    EXPECT_THAT(to_string(difference), HasSubstr("65"));
    EXPECT_EQ(miss.nearest(), cache.explain("add(f32[65], f32[65], alpha=1.0)").guard);
  }
  std::string fields;
  for (const Field field : {Field::op, Field::dtype, Field::device, Field::keys, Field::rank,
                            Field::sizes, Field::strides, Field::requires_grad, Field::value,
                            Field::constraint, Field::target, Field::source, Field::compiler}) {
    fields += to_string(field).front();
  }
  EXPECT_EQ(fields, "oddkrssrvctsc");

  std::ofstream(folder / "f.cpp") << "#pragma kernary elementwise f(Tensor x)\nnonsense";
  const Cache later({.dir = folder, .kernels = {folder / "f.cpp"}, .on_miss = OnMiss::background});
  EXPECT_FALSE(later.op("f").ready(x));
  later.wait();
  EXPECT_THROW(later.op("f")(x), CompileError);
  EXPECT_THROW(static_cast<void>(later.op("unknown")), Error);
}

TEST_F(ReleasedProgram, SpeaksDlpack) {
  const Tensor tensor(x, nullptr);
  EXPECT_EQ(from_dlpack(describe_as_dlpack(x)).data(), numbers.data());
  EXPECT_THAT(floats_of(from_dlpack(to_dlpack<DLManagedTensor>(tensor))), ElementsAre(1, 2, 3));
}

TEST_F(ReleasedProgram, ChecksGuards) {
  using namespace kernary::testing;
  const ExpectNoCompiles scope;
  const CompileCounter counter;
  const MatchOptions options{.kernels = {sample("ops.cpp")},
                             .bundles = {},
                             .included_keys = {},
                             .excluded_keys = {"Autograd"}};
  EXPECT_THAT(call("triple", x), MatchesGuard("triple(f32[N])", options));
  EXPECT_THAT("neg(f64[7])", MissesOn("neg(f32[N])", Field::dtype));
  EXPECT_THAT("triple(f32[3])", IsCoveredBy(sample("sample.kbundle"), {sample("ops.cpp")}));
  EXPECT_THAT(differences("neg(f32[N])", call_text("neg", std::array{Argument(x)})), IsEmpty());
  EXPECT_EQ(uncovered(sample("sample.kbundle"), std::array{std::string("neg(f32[1])")}).size(), 1);
  EXPECT_TRUE(counter.count() == 0 && counter.last().empty());
}

}  // namespace
