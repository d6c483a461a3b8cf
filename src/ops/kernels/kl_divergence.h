#pragma once

#include "ops/kernels/team.h"

namespace endprompt::ops::kernels {

/// Writes each row's weighted KL(teacher || student), and turns the student's logits into their
/// gradient in place.
template <typename T>
struct KlDivergence {
  T* logits;
  const T* teacher_logits;
  const float* weights;
  float* losses;
  int64_t width;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t row, const Threads& team) const {
    T* student = logits + row * width;
    const T* teacher = teacher_logits + row * width;
    const float weight = weights[row];
    const float student_normalizer = log_sum_exp(team, student);
    const float teacher_normalizer = log_sum_exp(team, teacher);
    const float divergence = team.sum(width, [&](auto at) {
      const auto log_q = at.load(student) - student_normalizer;
      const auto log_p = at.load(teacher) - teacher_normalizer;
      const auto p = exponentials(log_p);
      at.store(student, (exponentials(log_q) - p) * weight);
      return p * (log_p - log_q);
    });
    if (team.leads()) losses[row] = weight * divergence;
  }

 private:
  template <int W>
  ENDPROMPT_INLINE static Floats<W> exponentials(const Floats<W>& x) {
    return x.map([](float value) { return softmax_exp(value); });
  }

  template <typename Threads>
  ENDPROMPT_INLINE float log_sum_exp(const Threads& team, const T* x) const {
    const float maximum = team.max(width, [&](auto at) { return at.load(x); });
    return maximum +
           logf(team.sum(width, [&](auto at) { return exponentials(at.load(x) - maximum); }));
  }
};

}  // namespace endprompt::ops::kernels
