// With a bundle as its argument this never compiles. With none it compiles what it needs.

#include <kernary/kernary.h>

#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
  const kernary::Cache cache =
      argc > 1 ? kernary::Cache({.bundles = {argv[1]}, .on_miss = kernary::OnMiss::error})
               : kernary::Cache({.kernels = {"ops"}});
  const kernary::Op add = cache.op("add");
  const kernary::Op swiglu = cache.op("swiglu");

  const std::vector<float> bias(768, 0.5F);
  for (const std::int64_t batch : {1, 8, 64}) {
    const std::vector<float> input(batch * 768, 1.5F);
    const kernary::TensorView x(input.data(), {batch, 768});
    const kernary::Tensor gate = add(x, kernary::TensorView(bias.data(), {768}));
    std::cout << "batch " << batch << ": " << swiglu(gate, x).data<float>()[0] << "\n";
  }
  std::cout << cache.stats().hits << " hits, " << cache.stats().compiles << " compiles\n";
} catch (const kernary::Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
