// Strips on Intel's AMX, whose eight tile registers each hold 16 rows of 64 bytes.
//
// Tiles 0 to 3 are a strip's sums, tile 4 has 16 pairs from each of its rows, and tiles 5 to 7 take
// turns to hold 16 pairs of a panel.
#pragma once

#include "pairs.h"
#include "strip.h"

class AmxStrips {
 public:
  static constexpr int most_rows = 16;

  /// The configuration belongs to the thread, and other libraries load their own.
  AmxStrips() {
    constexpr u64 palette = 1;
    constexpr u64 row_bytes = 0x0040'0040'0040'0040;
    constexpr u64 rows = 0x1010'1010'1010'1010;
    alignas(64) static constexpr u64 configuration[] = {palette, 0, row_bytes, row_bytes,
                                                        0,       0, rows,      0};
    asm volatile("ldtilecfg %0" : : "m"(configuration));
  }
  /// Else every switch of threads would save 8 KB of tiles.
  ~AmxStrips() { asm volatile("tilerelease"); }

  static i64 height_for(i64 /*rows*/) { return most_rows; }
  static i64 prefetches(i64 depth, i64 /*columns*/) { return ceil_div(depth, pair_grain); }

  /// The rows must be at an even pitch. Spare rows and panels give sums that nothing reads.
  [[gnu::noinline]] static void multiply(auto& strip, i64 /*height*/, f32* sums) {
    constexpr i64 sum_pitch = block_width<f32> * sizeof(f32);
    constexpr i64 panel_pitch = panel_width * sizeof(f32);
    const i64 row_pitch = strip.rows[1] - strip.rows[0];
    each_panel([&]<int j> {
      if (strip.adds) return load<j>(sums + j * panel_width, sum_pitch);
      asm volatile("tilezero %%tmm%c0" : : "i"(j));
    });
    for (i64 k = 0; k < strip.depth; k += pair_grain) {
      strip.prefetcher.advance();
      load<4>(strip.rows[0] + k * sizeof(f32), row_pitch);
      each_panel([&]<int j> {
        constexpr int own = 5 + j % 3;
        load<own>(strip.panels.data + j * strip.panels.stride + k * panel_pitch, panel_pitch);
        asm volatile("tdpbf16ps %%tmm%c0, %%tmm4, %%tmm%c1" : : "i"(own), "i"(j));
      });
    }
    each_panel([&]<int j> { store<j>(sums + j * panel_width, sum_pitch); });
  }

 private:
  template <int tile>
  static void store(void* first_row, i64 pitch) {
    asm volatile("tilestored %%tmm%c0, (%1,%2,1)"
                 :
                 : "i"(tile), "r"(first_row), "r"(pitch)
                 : "memory");
  }

  template <int tile>
  static void load(const void* first_row, i64 pitch) {
    asm volatile("tileloadd (%1,%2,1), %%tmm%c0"
                 :
                 : "i"(tile), "r"(first_row), "r"(pitch)
                 : "memory");
  }

  static void each_panel(auto step) {
    step.template operator()<0>();
    step.template operator()<1>();
    step.template operator()<2>();
    step.template operator()<3>();
  }
};
