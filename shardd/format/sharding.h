// How tensors group into shards. It goes by names alone, so it suits any architecture.
#pragma once

#include <string_view>

namespace shardd {

// The shard of a tensor. It is the tensor's name up to the last number that counts layers or
// experts, or else the tensor's module:
//
//   model.layers.7.mlp.up_proj.weight            model.layers.7
//   model.layers.7.mlp.experts.3.up_proj.weight  model.layers.7.mlp.experts.3
//   model.embed_tokens.weight                    model.embed_tokens
std::string_view ShardOf(std::string_view tensor);

// Orders names as people would: "layers.2" comes before "layers.10".
bool NaturalLess(std::string_view left, std::string_view right);

}  // namespace shardd
