#include "runtime/backends/cpu/block_pool.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <random>
#include <thread>

#include "runtime/backends/cpu/memory.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

/// A block's offset in its first page varies.
std::uintptr_t page_of(const void* data) { return std::bit_cast<std::uintptr_t>(data) / 4096; }

TEST(BlockPool, ReusesABlockForASimilarSize) {
  cpu::BlockPool pool(64 * mebibyte);
  void* first = pool.take((4 * mebibyte) - 5000);
  pool.give_back(first);
  void* larger = pool.take(9 * mebibyte);
  void* similar = pool.take(4 * mebibyte);
  EXPECT_NE(page_of(larger), page_of(first));
  EXPECT_EQ(page_of(similar), page_of(first));
  EXPECT_GE(cpu::BlockPool::size_of(similar), 4 * mebibyte);
  pool.give_back(larger);
  pool.give_back(similar);
}

TEST(BlockPool, KeepsAFewTimesTheLargestResultWhateverTheSizes) {
  constexpr std::size_t largest = 32 * mebibyte;
  cpu::BlockPool pool(1024 * mebibyte);
  for (std::size_t bytes = mebibyte; bytes < largest; bytes += 100'000) {
    pool.give_back(pool.take(bytes));
  }
  EXPECT_LE(pool.kept_bytes(), largest + 65536);
  std::mt19937 random(1);
  for (int call = 0; call < 2000; ++call) {
    pool.give_back(pool.take(mebibyte + (random() % (largest - mebibyte))));
    ASSERT_LE(pool.kept_bytes(), 3 * largest);
  }
}

TEST(BlockPool, KeepsTheNewestBlocksThatFitItsLimit) {
  cpu::BlockPool pool(9 * mebibyte);
  const std::array blocks = {pool.take(4 * mebibyte), pool.take(4 * mebibyte),
                             pool.take(4 * mebibyte), pool.take(10 * mebibyte)};
  std::vector<bool> is_mapped;
  is_mapped.reserve(blocks.size());
  for (void* block : blocks) pool.give_back(block);
  for (void* block : blocks) {
    is_mapped.push_back(::msync(std::bit_cast<void*>(page_of(block) * 4096), 1, MS_ASYNC) == 0);
  }
  EXPECT_THAT(is_mapped, ElementsAre(false, true, true, false));
  EXPECT_EQ(pool.kept_bytes() / mebibyte, 8);
}

TEST(BlockPool, GivesNullForMoreThanThereIs) {
  cpu::BlockPool pool(mebibyte);
  EXPECT_EQ(pool.take(std::size_t{1} << 60), nullptr);
  EXPECT_EQ(pool.take(SIZE_MAX), nullptr);
}

TEST(BlockPool, NeverHandsOutALiveBlock) {
  cpu::BlockPool pool(64 * mebibyte);
  std::atomic<int> overwritten = 0;
  const auto churn = [&](char mark) {
    for (std::size_t turn = 0; turn < 200; ++turn) {
      const std::size_t bytes = (turn % 10 == 0 ? 20 : 1) * mebibyte;
      auto* block = static_cast<char*>(pool.take(bytes));
      std::memset(block, mark, 8192);
      block[bytes - 1] = mark;
      std::this_thread::yield();
      if (block[4096] != mark || block[bytes - 1] != mark) ++overwritten;
      pool.give_back(block);
    }
  };
  {
    const std::array threads = {std::jthread(churn, 1), std::jthread(churn, 2),
                                std::jthread(churn, 3), std::jthread(churn, 4)};
  }
  EXPECT_EQ(overwritten, 0);
}

TEST(BlockPool, ServesAChildThatWasForkedWhileItWasBusy) {
  cpu::block_pool();  // Each `Cache` sees that it is made, while forks wait.
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) cpu::allocate(mebibyte);
  });
  for (int i = 0; i < 20; ++i) {
    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(20);
      const bool is_empty = cpu::block_pool().kept_bytes() == 0;
      ::_exit(is_empty && cpu::block_pool().take(mebibyte) != nullptr ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

using LargeResults = Sandbox;

TEST_F(LargeResults, ReuseMemoryUnlessTheHostAllocates) {
  std::vector<float> numbers(mebibyte, 1.0F);
  const TensorView a(numbers.data(), {std::ssize(numbers)});
  const Tensor kept = Cache().op("neg")(a);
  const std::uintptr_t dropped = page_of(Cache().op("add")(a, a).data());
  EXPECT_EQ(page_of(Cache().op("add")(a, a).data()), dropped);
  EXPECT_EQ(kept.data<float>()[mebibyte - 1], -1);

  const auto own = std::make_shared<std::vector<float>>(mebibyte);
  const Cache hosted(
      {.allocator = [&](std::size_t, Device) { return std::shared_ptr<void>(own, own->data()); }});
  EXPECT_EQ(hosted.op("neg")(a).data(), own->data());
}

}  // namespace
}  // namespace kernary::test
