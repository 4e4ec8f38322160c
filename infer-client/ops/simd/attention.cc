// Attention in one sweep over the keys, with a running softmax. Each lane of a vector is a query,
// so nothing is ever summed across lanes, and the cache is read as it lies.
#include <algorithm>
#include <cmath>
#include <vector>

#define HWY_TARGET_INCLUDE "infer-client/ops/simd/attention.cc"
#include <hwy/foreach_target.h>

#include "infer-client/ops/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardd::infer::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kStripRows = HWY_REGISTERS / 4;
constexpr int64_t kBlockKeys = 64;
constexpr float kMasked = -1e30F;

// Queries that share a key head: one head of consecutive tokens, or several heads of one token.
struct Bundle {
  Grid<float> queries;
  const float* keys;
  const float* values;
  int64_t first_position;
  int64_t position_step;
};

// Powers below -60 count for nothing beside the largest, which is one. They must not be denormal.
HWY_INLINE Lanes Weight(Lanes score, Lanes largest) {
  return hn::Exp(kFloats, hn::Max(hn::Sub(score, largest), hn::Set(kFloats, -60)));
}

// Every array here is in rows of kWidth: one value for each query.
template <int64_t kPanels>
class Sweep {
 public:
  Sweep(const Attention& attention, const Bundle& bundle, std::vector<float>& scratch)
      : attention_(attention), bundle_(bundle), size_(attention.head_size) {
    const int64_t rows = RoundUp(size_, kStripRows);
    scratch.assign(2 * rows * kWidth, 0);
    queries_ = scratch.data();
    drawn_ = queries_ + (rows * kWidth);
    const Grid<float>& queries = bundle.queries;
    Transpose<false>({queries.data, queries.rows, size_, queries.stride}, queries_, kWidth);
    for (int64_t lane = 0; lane < kWidth; ++lane) {
      positions_[lane] = static_cast<int32_t>(PositionOf(std::min(lane, queries.rows - 1)));
      largest_[lane] = kMasked;
    }
  }

  void Run() {
    const int64_t end = PositionOf(bundle_.queries.rows - 1) + 1;
    for (int64_t first = std::max<int64_t>(PositionOf(0) + 1 - attention_.window, 0); first < end;
         first += kBlockKeys) {
      const int64_t count = std::min(kBlockKeys, end - first);
      Score(first, count);
      for (int64_t panel = 0; panel < kWidth; panel += kLanes) Weigh(first, count, panel);
      Draw(first, count);
    }
    for (int64_t at = 0; at < size_ * kWidth; at += kLanes) {
      Put(hn::Div(Widen(drawn_ + at), Widen(&totals_[at % kWidth])), drawn_ + at);
    }
    Transpose<false>({drawn_, size_, bundle_.queries.rows, kWidth}, bundle_.queries.data,
                     bundle_.queries.stride);
  }

 private:
  static constexpr int64_t kWidth = kPanels * kLanes;

  int64_t PositionOf(int64_t query) const {
    return bundle_.first_position + (query * bundle_.position_step);
  }

  void Score(int64_t first, int64_t count) {
    std::fill_n(scores_.data(), RoundUp(count, kStripRows) * kWidth, 0.0F);
    for (int64_t key = 0; key < count; key += kStripRows) {
      const float* keys = bundle_.keys + ((first + key) * size_);
      const auto element = [&](int64_t row, int64_t at) HWY_ATTR {
        return keys[(std::min(row, count - key - 1) * size_) + at];
      };
      AddOuterProducts<kStripRows, kPanels>(element, size_, {queries_, kLanes, kWidth},
                                            &scores_[key * kWidth], kWidth);
    }
  }

  // Turns one panel's scores into weights, and rescales what has been drawn so far to match.
  void Weigh(int64_t first, int64_t count, int64_t panel) {
    const hn::RebindToSigned<Floats> integers;
    const auto positions = hn::LoadU(integers, &positions_[panel]);
    const auto window = hn::Set(integers, static_cast<int32_t>(attention_.window));
    const Lanes scale = hn::Set(kFloats, 1 / std::sqrt(static_cast<float>(size_)));
    const Lanes before = Widen(&largest_[panel]);
    Lanes largest = before;
    for (int64_t key = 0; key < count; ++key) {
      float* place = &scores_[(key * kWidth) + panel];
      const auto age = hn::Sub(positions, hn::Set(integers, static_cast<int32_t>(first + key)));
      const auto visible = hn::AndNot(hn::IsNegative(age), hn::Lt(age, window));
      const Lanes score = hn::IfThenElse(hn::RebindMask(kFloats, visible),
                                         hn::Mul(Widen(place), scale), hn::Set(kFloats, kMasked));
      largest = hn::Max(largest, score);
      Put(score, place);
    }
    const Lanes fade = Weight(before, largest);
    Lanes total = hn::Mul(Widen(&totals_[panel]), fade);
    for (int64_t key = 0; key < count; ++key) {
      float* place = &scores_[(key * kWidth) + panel];
      // Max would hide a score that is NaN, and adding it times zero does not.
      const Lanes weight =
          hn::MulAdd(Widen(place), hn::Zero(kFloats), Weight(Widen(place), largest));
      total = hn::Add(total, weight);
      Put(weight, place);
    }
    Put(largest, &largest_[panel]);
    Put(total, &totals_[panel]);
    for (int64_t at = panel; at < size_ * kWidth; at += kWidth)
      Put(hn::Mul(Widen(drawn_ + at), fade), drawn_ + at);
  }

  void Draw(int64_t first, int64_t count) {
    for (int64_t column = 0; column < size_; column += kStripRows) {
      const float* values = bundle_.values + (first * size_) + column;
      const auto element = [&](int64_t row, int64_t key) HWY_ATTR {
        return values[(key * size_) + std::min(row, size_ - column - 1)];
      };
      AddOuterProducts<kStripRows, kPanels>(element, count, {scores_.data(), kLanes, kWidth},
                                            drawn_ + (column * kWidth), kWidth);
    }
  }

  const Attention& attention_;
  const Bundle& bundle_;
  int64_t size_;
  float* queries_;
  float* drawn_;
  HWY_ALIGN std::array<float, kBlockKeys * kWidth> scores_;
  std::array<int32_t, kWidth> positions_{};
  std::array<float, kWidth> largest_{};
  std::array<float, kWidth> totals_{};
};

void AttendWith(const Attention& attention, const Bundle& bundle) {
  thread_local std::vector<float> scratch;
  if (bundle.queries.rows > kLanes) {
    Sweep<2>(attention, bundle, scratch).Run();
  } else {
    Sweep<1>(attention, bundle, scratch).Run();
  }
}

void Attend(const Attention& attention) {
  constexpr int64_t kMostQueries = 2 * kLanes;
  const Grid<float>& queries = attention.queries;
  const int64_t size = attention.head_size;
  const int64_t group = queries.columns / size / attention.key_heads;
  const bool along_tokens = queries.rows > group;
  const int64_t token_step = along_tokens ? kMostQueries : 1;
  const int64_t member_step = along_tokens ? 1 : kMostQueries;
#pragma omp parallel for collapse(3) schedule(dynamic)
  for (int64_t head = 0; head < attention.key_heads; ++head) {
    for (int64_t member = 0; member < group; member += member_step) {
      for (int64_t token = 0; token < queries.rows; token += token_step) {
        const int64_t left = along_tokens ? queries.rows - token : group - member;
        AttendWith(attention, {.queries = {queries.Row(token) + (((head * group) + member) * size),
                                           std::min(kMostQueries, left), size,
                                           along_tokens ? queries.stride : size},
                               .keys = attention.keys + (head * attention.head_stride),
                               .values = attention.values + (head * attention.head_stride),
                               .first_position = attention.positions - queries.rows + token,
                               .position_step = along_tokens ? 1 : 0});
      }
    }
  }
}

}  // namespace
}  // namespace shardd::infer::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardd::infer::simd {

HWY_EXPORT(Attend);

void Attend(const Attention& attention) { HWY_DYNAMIC_DISPATCH(Attend)(attention); }

}  // namespace shardd::infer::simd
#endif
