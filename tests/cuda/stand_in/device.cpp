#include "tests/cuda/stand_in/device.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <cstdint>

namespace stand_in {

char* Device::reserve(std::size_t bytes) {
  // The spare page keeps the next block from starting where this one ends.
  void* block = ::mmap(nullptr, bytes + 4096, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return block == MAP_FAILED ? nullptr : static_cast<char*>(block);
}

void Device::release(char* block) {
  if (const auto node = live_.extract(block)) ::madvise(block, node.mapped(), MADV_DONTNEED);
}

std::size_t Device::live_bytes() const {
  std::size_t total = 0;
  for (const auto& [block, bytes] : live_) total += bytes;
  return total;
}

bool Device::check(const void* address, std::size_t bytes) {
  const auto* first = static_cast<const char*>(address);
  auto block = live_.upper_bound(first);
  if (block != live_.begin()) {
    --block;
    if (first + bytes <= block->first + block->second) return true;
  }
  if (fault_ == 0) fault_ = illegal_address;
  return false;
}

/// The threads of one block. Each runs until it ends or must wait, and then the next has its turn.
class Block {
 public:
  Block(Device& device, Entry entry, Dimensions threads, std::vector<char>& parameter)
      : device_(device),
        entry_(entry),
        threads_(threads),
        parameter_(parameter),
        fibers_(threads[0] * threads[1] * threads[2]) {
    running = this;
  }

  void run(StandInMachine::Index index, Dimensions blocks) {
    static std::vector<char> stacks(1024 * stack_bytes);
    stacks_ = &stacks;
    machine_.block = index;
    machine_.blocks = {blocks[0], blocks[1], blocks[2]};
    machine_.threads = {threads_[0], threads_[1], threads_[2]};
    for (std::size_t i = 0; i < fibers_.size(); ++i) {
      Fiber& fiber = fibers_[i];
      ::getcontext(&fiber.context);
      fiber.context.uc_stack = {&stacks[i * stack_bytes], 0, stack_bytes};
      fiber.context.uc_link = &scheduler_;
      fiber.is_done = false;
      ::makecontext(&fiber.context, start, 0);
    }
    for (bool any_left = true; any_left && device_.fault_ == 0;) {
      any_left = false;
      for (current_ = 0; current_ < fibers_.size() && device_.fault_ == 0; ++current_) {
        if (fibers_[current_].is_done) continue;
        machine_.thread = {current_ % threads_[0], current_ / threads_[0] % threads_[1],
                           current_ / threads_[0] / threads_[1]};
        ::swapcontext(&scheduler_, &fibers_[current_].context);
        any_left |= !fibers_[current_].is_done;
      }
    }
  }

 private:
  static constexpr std::size_t stack_bytes = 32768;
  struct Fiber {
    ucontext_t context;
    unsigned long offered;
    bool is_done;
  };

  static void start() {
    running->entry_(&machine_, running->parameter_.data());
    running->fibers_[running->current_].is_done = true;
  }

  static void barrier() {
    ::swapcontext(&running->fibers_[running->current_].context, &running->scheduler_);
  }

  static unsigned long shuffle(unsigned long value, unsigned flipped_bits) {
    running->fibers_[running->current_].offered = value;
    barrier();
    const unsigned long taken = running->fibers_.at(running->current_ ^ flipped_bits).offered;
    barrier();
    return taken;
  }

  static void access(const void* address, unsigned long bytes) {
    Block& block = *running;
    const auto within = [&](const void* begin, std::size_t size) {
      return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(begin) <
             size;
    };
    const StandInMachine& machine = machine_;
    if (within(block.stacks_->data(), block.stacks_->size()) || within(&machine, sizeof machine) ||
        within(block.parameter_.data(), block.parameter_.size()) ||
        within(machine.image_begin, machine.image_end - machine.image_begin)) {
      return;
    }
    if (block.device_.check(address, bytes) &&
        reinterpret_cast<std::uintptr_t>(address) % bytes != 0) {
      block.device_.fault_ = misaligned_address;
    }
    if (block.device_.fault_ != 0)
      barrier();  // Never to be resumed, so the access does not happen.
  }

  static inline Block* running = nullptr;

  Device& device_;
  Entry entry_;
  Dimensions threads_;
  std::vector<char>& parameter_;
  std::vector<Fiber> fibers_;
  const std::vector<char>* stacks_ = nullptr;
  unsigned current_ = 0;
  ucontext_t scheduler_{};
  // Static, because a module keeps its address from one launch to the next.
  static inline StandInMachine machine_{.barrier = barrier, .shuffle = shuffle, .access = access};
};

void Device::run(Entry entry, Dimensions blocks, Dimensions threads, std::vector<char>& parameter) {
  Block block(*this, entry, threads, parameter);
  // Backwards, so that nothing can come to rely on an order that a GPU does not promise.
  for (unsigned z = blocks[2]; z-- > 0;) {
    for (unsigned y = blocks[1]; y-- > 0;) {
      for (unsigned x = blocks[0]; x-- > 0 && fault_ == 0;) block.run({x, y, z}, blocks);
    }
  }
}

}  // namespace stand_in
