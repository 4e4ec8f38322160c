#include "infer-client/weights/weights.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <numeric>

#include "shardd/base/error.h"

namespace shardd::infer {

at::ScalarType ScalarTypeOf(FloatType type) {
  if (type == FloatType::kFloat32) return at::kFloat;
  return type == FloatType::kFloat16 ? at::kHalf : at::kBFloat16;
}

Weights::Weights(const Inventory& inventory, std::unique_ptr<TileFeed> feed, at::Device device,
                 Timeline& timeline)
    : inventory_(inventory), feed_(std::move(feed)), device_(device), timeline_(timeline) {
  std::vector<Range> ranges;
  for (const Rows& vector : inventory.vectors()) ranges.push_back(vector.range());
  const at::Tensor bytes = Copy(ranges);
  int64_t offset = 0;
  for (const Rows& vector : inventory.vectors()) {
    const auto size = static_cast<int64_t>(vector.row_bytes());
    const at::Tensor aligned = bytes.narrow(0, offset, size).clone();
    vectors_.push_back(aligned.view(ScalarTypeOf(vector.type)).to(device, at::kFloat));
    offset += size;
  }
}

void Weights::SchedulePass(size_t count) {
  std::vector<size_t> tiles(count);
  std::ranges::iota(tiles, 0);
  scheduled_.append_range(tiles);
  feed_->Schedule(tiles);
}

at::Tensor Weights::Take(size_t tile) {
  if (const auto held = held_.find(tile); held != held_.end()) return held->second;
  if (scheduled_.empty() || scheduled_.front() != tile) {
    Fail(ErrorCode::kInternal, "tile {} was used out of turn", tile);
  }
  scheduled_.pop_front();
  const Timeline::Span span(timeline_, Activity::kWait);
  const TileFeed::Tile bytes = feed_->Next();
  const Rows& rows = RowsOf(tile);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): ATen has no read-only tensors.
  at::Tensor tensor = at::for_blob(const_cast<std::byte*>(bytes.get()), {rows.count, rows.columns})
                          .deleter([bytes](void*) {})
                          .options(at::device(device_).dtype(ScalarTypeOf(rows.type)))
                          .target_device(device_)
                          .make_tensor();
  if (holding_) held_[tile] = tensor;
  return tensor;
}

at::Tensor Weights::Gather(const Rows& table, std::span<const uint32_t> rows) {
  const Timeline::Span span(timeline_, Activity::kWait, "embedding");
  std::vector<uint32_t> distinct(rows.begin(), rows.end());
  std::ranges::sort(distinct);
  distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
  std::vector<Range> ranges;
  ranges.reserve(distinct.size());
  for (const uint32_t row : distinct) {
    ranges.push_back(
        {.tensor = table.tensor, .offset = row * table.row_bytes(), .length = table.row_bytes()});
  }
  const at::Tensor places = at::empty({std::ssize(rows)}, at::kLong);
  std::ranges::transform(rows, places.mutable_data_ptr<int64_t>(), [&](uint32_t row) {
    return std::ranges::lower_bound(distinct, row) - distinct.begin();
  });
  const at::Tensor found = Copy(ranges).view(ScalarTypeOf(table.type)).view({-1, table.columns});
  return found.index_select(0, places).to(device_, at::kFloat);
}

at::Tensor Weights::Copy(std::span<const Range> ranges) {
  uint64_t size = 0;
  for (const Range& range : ranges) size += range.length;
  at::Tensor bytes = at::empty({static_cast<int64_t>(size)}, at::kByte);
  feed_->stream().Copy(ranges, {static_cast<std::byte*>(bytes.mutable_data_ptr()), size});
  return bytes;
}

}  // namespace shardd::infer
