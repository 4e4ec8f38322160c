#include "infer-client/ops/kv_cache.h"

#include <ATen/ops/empty.h>

namespace shardd::infer {

KvCache::KvCache(const Heads& heads, int64_t length, const at::TensorOptions& options)
    : heads_(heads),
      keys_(at::empty({heads.keys, heads.CachedPositions(length), heads.size}, options)),
      values_(at::empty(keys_.sizes(), options)) {}

Seen KvCache::Append(const at::Tensor& keys, const at::Tensor& values) {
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
  const int64_t window = heads_.window.value_or(filled_);
  const int64_t first = std::max<int64_t>(filled_ - tokens + 1 - window, 0);
  return {.keys = keys_.slice(1, first, filled_),
          .values = values_.slice(1, first, filled_),
          .window = window};
}

}  // namespace shardd::infer
