// Carries out the AMX instructions that a CPU without AMX refuses, from their machine code, as
// Intel's manual defines them. Anything that real hardware would fault on aborts.

#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { no_prefix = 0, prefix_f3 = 2, prefix_f2 = 3 };

typedef struct {
  uint8_t palette;
  uint8_t start_row;
  uint8_t reserved[14];
  uint16_t row_bytes[16];
  uint8_t rows[16];
} Configuration;

typedef union {
  float sums[16];
  uint16_t terms[32];
} Row;

static _Thread_local Configuration configuration;
static _Thread_local Row tiles[8][16];
static _Atomic long products;
static struct sigaction previous;

static void require(int holds) {
  if (!holds) abort();
}

static float widened(uint16_t term) {
  const uint32_t bits = (uint32_t)term << 16;
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static void multiply(int sums, int left, int right) {
  const Configuration* sizes = &configuration;
  require(sums != left && sums != right && left != right);
  require(sizes->rows[sums] == sizes->rows[left] &&
          sizes->row_bytes[sums] == sizes->row_bytes[right] &&
          sizes->row_bytes[left] == 4 * sizes->rows[right]);
  for (int m = 0; m < sizes->rows[sums]; ++m) {
    for (int n = 0; n < sizes->row_bytes[sums] / 4; ++n) {
      float parts[2] = {0, 0};
      for (int k = 0; k < 2 * sizes->rows[right]; ++k) {
        parts[k % 2] += widened(tiles[left][m].terms[k]) *
                        widened(tiles[right][k / 2].terms[(2 * n) + (k % 2)]);
      }
      tiles[sums][m].sums[n] += parts[0] + parts[1];
    }
  }
  ++products;
}

typedef struct {
  int64_t base;  ///< With the displacement.
  int64_t scaled_index;
  const uint8_t* end;  ///< Of the instruction.
} Operand;

static Operand memory_operand(const uint8_t* code, const greg_t* values) {
  static const int places[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                               REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                               REG_R12, REG_R13, REG_R14, REG_R15};
  const int mode = code[4] >> 6;
  int base = code[4] & 7;
  const int is_relative = mode == 0 && base == 5;
  Operand operand = {0, 0, code + 5};
  if (mode == 3) return operand;
  if (base == 4) {
    const int sib = *operand.end++;
    const int index = (sib >> 3 & 7) | (~code[1] >> 3 & 8);
    if (index != 4) operand.scaled_index = values[places[index]] * (1 << (sib >> 6));
    base = sib & 7;
  }
  int32_t displacement = 0;
  if (mode == 1) displacement = (*operand.end++ ^ 0x80) - 0x80;
  if (mode == 2 || is_relative) {
    memcpy(&displacement, operand.end, sizeof displacement);
    operand.end += sizeof displacement;
  }
  operand.base = displacement +
                 (is_relative ? (int64_t)operand.end : values[places[base | (~code[1] >> 2 & 8)]]);
  return operand;
}

static void move_rows(int tile, Operand operand, int is_load) {
  require(configuration.rows[tile] != 0);
  for (int row = 0; row < configuration.rows[tile]; ++row) {
    void* memory = (void*)(operand.base + (row * operand.scaled_index));
    void* own = &tiles[tile][row];
    memcpy(is_load ? own : memory, is_load ? memory : own, configuration.row_bytes[tile]);
  }
}

static void emulate(int signal, siginfo_t* details, void* context) {
  greg_t* values = ((ucontext_t*)context)->uc_mcontext.gregs;
  const uint8_t* code = details->si_addr;
  require(signal == SIGILL && code[0] == 0xC4 && (code[1] & 0x1F) == 2);
  const int prefix = code[2] & 3;
  const int tile = code[4] >> 3 & 7;
  const Operand operand = memory_operand(code, values);
  values[REG_RIP] = (greg_t)operand.end;
  if (code[3] == 0x49 && prefix == no_prefix) {  // TILERELEASE or LDTILECFG.
    memset(&configuration, 0, sizeof configuration);
    memset(tiles, 0, sizeof tiles);
    if (code[4] == 0xC0) return;
    memcpy(&configuration, (void*)(operand.base + operand.scaled_index), sizeof configuration);
    for (int i = 0; i < 16; ++i) {
      require(configuration.row_bytes[i] <= (i < 8 ? 64 : 0));
      require(configuration.rows[i] <= (i < 8 ? 16 : 0));
    }
    return;
  }
  require(configuration.palette == 1);
  if (code[3] == 0x49 && prefix == prefix_f2) {
    memset(tiles[tile], 0, sizeof tiles[tile]);
  } else if (code[3] == 0x4B && prefix >= prefix_f3) {
    move_rows(tile, operand, prefix == prefix_f2);
  } else {
    require(code[3] == 0x5C && prefix == prefix_f3);
    multiply(tile, code[4] & 7, ~code[2] >> 3 & 15);
  }
}

void start_emulating(void) {
  const struct sigaction action = {.sa_sigaction = emulate, .sa_flags = SA_SIGINFO};
  sigaction(SIGILL, &action, &previous);
}

/// Gives how many tile products it has carried out.
long stop_emulating(void) {
  sigaction(SIGILL, &previous, NULL);
  return products;
}
