// One step of AdamW, as torch._fused_adamw_ takes it. The steps count from 1.
// clang-format off
#pragma kernary foreach adamw(Tensor<float>![] self, Tensor<float>[] grads, \
        Tensor<float>![] exp_avgs, Tensor<float>![] exp_avg_sqs, \
        Tensor<float>![]? max_exp_avg_sqs, Tensor<int|float>[] state_steps, *, float lr, \
        float beta1, float beta2, float weight_decay, float eps, bool amsgrad = false, \
        bool maximize = false) unpromoted(state_steps, lr, beta1, beta2, weight_decay) \
    check(!amsgrad || max_exp_avg_sqs, "amsgrad needs max_exp_avg_sqs")
// clang-format on
template <class T, class Count>
void adamw(T& self, T grad, T& exp_avg, T& exp_avg_sq, Optional<T>& max_exp_avg_sq, Count step,
           f64 lr, f64 beta1, f64 beta2, f64 weight_decay, T eps, bool amsgrad, bool maximize) {
  // These are the same for a whole tensor, so they leave the loop. In f32 they would cancel badly.
  const T step_size = lr / -expm1(step * log(beta1));
  const T spread_scale = rsqrt(-expm1(step * log(beta2)));
  const T decay = 1 - lr * weight_decay;

  if (maximize) grad = -grad;
  exp_avg = detail::multiply_add(T(1 - beta1), grad - exp_avg, exp_avg);
  exp_avg_sq = detail::multiply_add(T(1 - beta2) * grad, grad, T(beta2) * exp_avg_sq);
  if (amsgrad) *max_exp_avg_sq = max(*max_exp_avg_sq, exp_avg_sq);
  const T spread =
      detail::multiply_add(sqrt(amsgrad ? *max_exp_avg_sq : exp_avg_sq), spread_scale, eps);
  self = detail::multiply_add(self, decay, -step_size * exp_avg / spread);
}
