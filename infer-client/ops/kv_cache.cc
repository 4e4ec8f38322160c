#include "infer-client/ops/kv_cache.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/scaled_dot_product_attention.h>

namespace shardd::infer {

KvCache::KvCache(const Heads& heads, int64_t length, const at::TensorOptions& options)
    : heads_(heads),
      keys_(at::empty({heads.keys, heads.CachedPositions(length), heads.size}, options)),
      values_(at::empty(keys_.sizes(), options)) {}

at::Tensor KvCache::Attend(const at::Tensor& queries, const at::Tensor& keys,
                           const at::Tensor& values) {
  Append(keys, values);
  const int64_t tokens = queries.size(0);
  const int64_t group = heads_.queries / heads_.keys;
  const int64_t seen = heads_.window ? std::min(filled_, *heads_.window - 1 + tokens) : filled_;
  // Each key head is a batch of its own, whose query heads all point at the same keys.
  const auto shared = [&](const at::Tensor& cache, int64_t copies) {
    return cache.as_strided({heads_.keys, copies, seen, heads_.size},
                            {cache.stride(0), 0, heads_.size, 1}, (filled_ - seen) * heads_.size);
  };
  if (tokens == 1) {
    // The query heads of a group stand in for tokens, so that the keys are read once.
    return at::scaled_dot_product_attention(queries.view({heads_.keys, 1, group, heads_.size}),
                                            shared(keys_, 1), shared(values_, 1))
        .reshape({1, -1});
  }
  const bool is_triangle = seen == tokens && tokens <= heads_.window.value_or(tokens);
  const at::Tensor drawn = at::scaled_dot_product_attention(
      queries.view({tokens, heads_.keys, group, heads_.size}).permute({1, 2, 0, 3}),
      shared(keys_, group), shared(values_, group),
      is_triangle ? std::nullopt : std::optional(Mask(tokens, seen)), 0, is_triangle);
  return drawn.permute({2, 0, 1, 3}).contiguous().view({tokens, -1});
}

void KvCache::Append(const at::Tensor& keys, const at::Tensor& values) {
  const int64_t tokens = keys.size(0);
  if (heads_.window && filled_ + tokens > keys_.size(1)) {
    const int64_t kept = *heads_.window - 1;
    for (const at::Tensor& cache : {keys_, values_}) {
      cache.narrow(1, 0, kept).copy_(cache.narrow(1, filled_ - kept, kept).clone());
    }
    filled_ = kept;
  }
  const auto by_head = [&](const at::Tensor& rows) {
    return rows.as_strided({heads_.keys, tokens, heads_.size}, {heads_.size, rows.stride(0), 1});
  };
  keys_.narrow(1, filled_, tokens).copy_(by_head(keys));
  values_.narrow(1, filled_, tokens).copy_(by_head(values));
  filled_ += tokens;
}

// The last `tokens` of the `seen` keys are the queries' own.
at::Tensor KvCache::Mask(int64_t tokens, int64_t seen) const {
  at::Tensor visible =
      at::ones({tokens, seen}, keys_.options().dtype(at::kBool)).tril_(seen - tokens);
  if (heads_.window) visible.triu_(seen - tokens - *heads_.window + 1);
  return visible;
}

}  // namespace shardd::infer
