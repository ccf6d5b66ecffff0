#pragma once

/// What the stand-in driver gives to a kernel that was compiled for the host.
struct StandInMachine {
  struct Index {
    unsigned x, y, z;
  };
  Index thread;
  Index block;
  Index threads;
  Index blocks;
  void (*barrier)();
  /// Every thread of a warp offers a value, and gets that of the lane whose number differs so.
  unsigned long (*shuffle)(unsigned long value, unsigned flipped_bits);
  /// Is told of every load and store.
  void (*access)(const void* address, unsigned long bytes);
  /// The kernel's own image, which holds its constants and its shared memory.
  const char* image_begin;
  const char* image_end;
};
