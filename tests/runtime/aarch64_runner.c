/* Runs one launch of an aarch64 kernel, under an emulator. It needs no C library.
 *
 * Standard input has a `struct Job`, the image, and the tensors' memory. That memory is written to
 * standard output once the kernel has run. */
struct Job {
  long image_bytes, entry, memory_bytes, units;
  long is_pointer[8], operands[8], integers[32];
};

static long system_call(long number, long a, long b, long c, long d, long e) {
  register long x8 __asm__("x8") = number;
  register long x0 __asm__("x0") = a;
  register long x1 __asm__("x1") = b;
  register long x2 __asm__("x2") = c;
  register long x3 __asm__("x3") = d;
  register long x4 __asm__("x4") = e;
  register long x5 __asm__("x5") = 0;
  __asm__ volatile("svc 0"
                   : "+r"(x0)
                   : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                   : "memory");
  return x0;
}

enum { read_call = 63, write_call = 64, exit_call = 93, mmap_call = 222 };

static void transfer(long call, long descriptor, long address, long bytes) {
  while (bytes > 0) {
    const long count = system_call(call, descriptor, address, bytes, 0, 0);
    if (count <= 0) system_call(exit_call, 1, 0, 0, 0, 0);
    address += count;
    bytes -= count;
  }
}

static long receive(long bytes) {
  const long any_access = 7, private_anonymous = 0x22;
  const long address = system_call(mmap_call, 0, bytes, any_access, private_anonymous, -1);
  transfer(read_call, 0, address, bytes);
  return address;
}

void _start(void) {
  struct Job* job = (struct Job*)receive(sizeof(struct Job));
  const long image = receive(job->image_bytes);
  const long memory = receive(job->memory_bytes);
  for (int i = 0; i < 8; ++i) job->operands[i] += job->is_pointer[i] ? memory : 0;
  ((void (*)(long*, long*, long, long))(image + job->entry))(job->operands, job->integers, 0,
                                                             job->units);
  transfer(write_call, 1, memory, job->memory_bytes);
  system_call(exit_call, 0, 0, 0, 0, 0);
}
