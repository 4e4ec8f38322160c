#include "infer-client/model/forward.h"

#include <optional>
#include <ranges>

#include "infer-client/ops/rotary.h"

namespace shardd::infer {

Forward::Forward(const Architecture& model, Weights& weights, Kernels& kernels, Timeline& timeline,
                 at::Device device, int64_t positions, int64_t rows_at_once)
    : model_(model),
      weights_(weights),
      operations_(weights, kernels, timeline),
      device_(device),
      chunks_per_step_(DivideUp(rows_at_once, kChunkRows)) {
  const std::span<const Block> blocks = model.blocks;
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (const auto* attention = std::get_if<Attention>(&blocks[i])) {
      caches_.try_emplace(attention, attention->heads, positions,
                          at::device(device).dtype(kernels.type()));
      body_ = blocks.first(i + 1);
    }
  }
  tail_ = blocks.subspan(body_.size());
}

void Forward::Absorb(std::span<const Token> tokens, int64_t length) { RunBody(tokens, length); }

at::Tensor Forward::Predict(std::span<const Token> tokens, int64_t length) {
  const Chunks last = {RunBody(tokens, length).back().slice(0, -1)};
  Run(tail_, last, {});
  const Chunks logits = operations_.Project(operations_.Normalise(last, model_.norm), model_.head);
  return logits.front().view(-1).to(at::kFloat);
}

void Forward::Score(std::span<const Token> tokens, int64_t length,
                    const Operations::PieceSink& sink) {
  const Chunks hidden = RunBody(tokens, length);
  Run(tail_, hidden, {});
  operations_.ProjectInPieces(operations_.Normalise(hidden, model_.norm), model_.head.weight, sink);
}

Chunks Forward::RunBody(std::span<const Token> tokens, int64_t length) {
  Chunks hidden;
  std::vector<Angles> angles;
  for (const auto chunk : tokens | std::views::chunk(kChunkRows)) {
    hidden.push_back(weights_.Gather(model_.embedding, chunk));
    angles.push_back(RotaryAngles(model_.rope, position_, std::ssize(chunk), length, device_));
    position_ += std::ssize(chunk);
  }
  Run(body_, hidden, angles);
  return hidden;
}

void Forward::Run(std::span<const Block> blocks, ChunkSpan hidden, std::span<const Angles> angles) {
  for (const Block& block : blocks) {
    std::optional<Weights::Hold> hold;
    if (hidden.size() > chunks_per_step_) hold.emplace(weights_);
    for (size_t first = 0; first < hidden.size(); first += chunks_per_step_) {
      const auto step = std::views::drop(first) | std::views::take(chunks_per_step_);
      std::visit([&](const auto& kind) { Apply(kind, hidden | step, angles | step); }, block);
    }
  }
}

void Forward::Apply(const Attention& block, ChunkSpan hidden, std::span<const Angles> angles) {
  const Chunks input = operations_.Normalise(hidden, block.norm);
  Chunks queries = operations_.Project(input, block.query);
  Chunks keys = operations_.Project(input, block.key);
  const Chunks values = operations_.Project(input, block.value);
  if (block.query_norm) queries = operations_.Normalise(queries, *block.query_norm);
  if (block.key_norm) keys = operations_.Normalise(keys, *block.key_norm);
  operations_.Rotate(queries, angles);
  operations_.Rotate(keys, angles);
  operations_.Attend(caches_.at(&block), queries, keys, values);
  operations_.AddProjection(hidden, queries, block.output);
}

void Forward::Apply(const GatedMlp& block, ChunkSpan hidden, std::span<const Angles> /*angles*/) {
  const Chunks input = operations_.Normalise(hidden, block.norm);
  const Chunks gate = operations_.Project(input, block.gate);
  operations_.Gate(gate, operations_.Project(input, block.up));
  operations_.AddProjection(hidden, gate, block.down);
}

}  // namespace shardd::infer
