// Each kernel against a plain twin in double, in every instruction set that this processor has.
#include "infer-client/ops/simd/simd.h"

#include <gtest/gtest.h>
#include <hwy/base.h>
#include <hwy/targets.h>
#include <omp.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <span>
#include <vector>

namespace shardd::infer::simd {
namespace {

constexpr double kEpsilon = 0x1p-23;

struct Simd : testing::TestWithParam<int64_t> {
  Simd() { hwy::SetSupportedTargetsForTest(GetParam()); }
  ~Simd() override { hwy::SetSupportedTargetsForTest(0); }

  int64_t UpTo(int64_t most) { return std::uniform_int_distribution<int64_t>(1, most)(random); }

  std::vector<float> Gaussian(int64_t count, float deviation = 1) {
    std::vector<float> values(count);
    for (float& value : values) value = std::normal_distribution<float>(0, deviation)(random);
    return values;
  }

  std::mt19937_64 random{1};
};

// Rounds `values` to the type, and gives their bytes after one of padding.
template <typename Weight>
std::vector<char> Narrow(std::vector<float>& values) {
  std::vector<char> bytes(1 + (values.size() * sizeof(Weight)));
  for (size_t i = 0; i < values.size(); ++i) {
    const auto weight = hwy::ConvertScalarTo<Weight>(values[i]);
    values[i] = hwy::ConvertScalarTo<float>(weight);
    std::memcpy(&bytes[1 + (i * sizeof weight)], &weight, sizeof weight);
  }
  return bytes;
}

void Multiply(Product product, int threads) {
  omp_set_num_threads(threads);
  if (product.out.rows <= kFewRows) {
    MultiplyFew(product);
    return;
  }
  std::vector<float> packed(RoundUp(product.out.rows, kPackedRows) * product.depth);
  Pack({product.input, product.out.rows, product.depth, product.depth}, packed.data());
  product.input = packed.data();
  MultiplyMany(product);
}

TEST_P(Simd, ProductsMatchAtAnyShapeAddressAndNumberOfThreads) {
  constexpr std::array kNarrow = {Narrow<hwy::bfloat16_t>, Narrow<hwy::float16_t>, Narrow<float>};
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t tokens = trial == 1 ? 256 : UpTo(trial % 2 == 0 ? kFewRows : 70);
    const int64_t rows = UpTo(70);
    const int64_t depth = UpTo(600);
    const int64_t stride = rows + UpTo(3);
    const bool add = UpTo(2) == 1;
    const std::vector<float> input = Gaussian(tokens * depth);
    const std::vector<float> before = Gaussian(tokens * stride);
    std::vector<float> weights = Gaussian(rows * depth);
    const std::vector<char> bytes = kNarrow.at(trial % 3)(weights);
    const auto run = [&](int threads) {
      std::vector<float> out = before;
      Multiply({input.data(),
                &bytes[1],
                FloatType(trial % 3),
                depth,
                {out.data(), tokens, rows, stride},
                add},
               threads);
      return out;
    };
    const std::vector<float> out = run(1);
    ASSERT_EQ(out, run(3));

    for (int64_t i = 0; i < tokens * stride; ++i) {
      const int64_t row = i % stride;
      double sum = add || row >= rows ? before[i] : 0;
      double magnitude = std::abs(sum);
      for (int64_t k = 0; row < rows && k < depth; ++k) {
        const double term = double{input[(i / stride * depth) + k]} * weights[(row * depth) + k];
        sum += term;
        magnitude += std::abs(term);
      }
      // Roundings add up like a random walk.
      ASSERT_NEAR(out[i], sum, (1 + std::sqrt(depth)) * kEpsilon * magnitude) << "trial " << trial;
    }
  }
}

TEST_P(Simd, ProductsOfPairsAreThoseOfTheRoundedInput) {
  if (!CanMultiplyPairs()) GTEST_SKIP() << "this instruction set has no products of bf16";
  constexpr int64_t kTokens = 37;
  constexpr int64_t kRows = 29;
  constexpr int64_t kDepth = 602;
  std::vector<float> input = Gaussian(kTokens * kDepth);
  std::vector<float> weights = Gaussian(kRows * kDepth);
  const std::vector<char> weight_bytes = Narrow<hwy::bfloat16_t>(weights);
  std::vector<float> pairs(input.size() / 2);
  std::memcpy(pairs.data(), &Narrow<hwy::bfloat16_t>(input)[1], pairs.size() * sizeof(float));
  std::vector<float> packed(RoundUp(kTokens, kPackedRows) * kDepth / 2);
  Pack({pairs.data(), kTokens, kDepth / 2, kDepth / 2}, packed.data());

  std::vector<float> actual(kTokens * kRows);
  std::vector<float> expected = actual;
  MultiplyManyPairs({packed.data(),
                     &weight_bytes[1],
                     FloatType::kBfloat16,
                     kDepth / 2,
                     {actual.data(), kTokens, kRows, kRows}});
  Multiply({input.data(),
            weights.data(),
            FloatType::kFloat32,
            kDepth,
            {expected.data(), kTokens, kRows, kRows}},
           1);
  for (size_t i = 0; i < actual.size(); ++i)
    ASSERT_NEAR(actual[i], expected[i], 4 * kDepth * kEpsilon);
}

// What one query draws from the keys and values of `count` positions.
std::vector<double> PlainAttention(std::span<const float> query, const float* keys,
                                   const float* values, int64_t count) {
  std::vector<double> drawn(query.size());
  double total = 0;
  for (int64_t position = 0; position < count; ++position) {
    const double score =
        std::inner_product(query.begin(), query.end(), keys + (position * query.size()), 0.0);
    const double weight = std::exp(score / std::sqrt(query.size()));
    total += weight;
    for (size_t i = 0; i < query.size(); ++i)
      drawn[i] += weight * values[(position * query.size()) + i];
  }
  for (double& value : drawn) value /= total;
  return drawn;
}

TEST_P(Simd, AttentionMatchesForAnyGroupingAndWindow) {
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t tokens = UpTo(trial % 2 == 0 ? 3 : 70);
    const int64_t key_heads = UpTo(3);
    const int64_t group = UpTo(trial % 2 == 0 ? 40 : 3);
    const int64_t size = UpTo(70);
    const int64_t positions = tokens + UpTo(150) - 1;
    const int64_t window = UpTo(2 * positions);
    const int64_t width = key_heads * group * size;
    const int64_t stride = positions * size;
    const std::vector<float> queries = Gaussian(tokens * width, 3);
    const std::vector<float> keys = Gaussian(key_heads * stride);
    const std::vector<float> values = Gaussian(key_heads * stride);
    std::vector<float> out = queries;
    Attend({{out.data(), tokens, width, width},
            keys.data(),
            values.data(),
            key_heads,
            stride,
            size,
            positions,
            window});

    for (int64_t at = 0; at < tokens * width; at += size) {
      const int64_t end = positions - tokens + (at / width) + 1;
      const int64_t count = std::min(end, window);
      const int64_t start = (at % width / size / group * stride) + ((end - count) * size);
      const std::vector<double> expected =
          PlainAttention(std::span(queries).subspan(at, size), &keys[start], &values[start], count);
      for (int64_t i = 0; i < size; ++i)
        ASSERT_NEAR(out[at + i], expected[i], 200 * kEpsilon) << "trial " << trial;
    }
  }
}

TEST_P(Simd, AttentionKeepsNan) {
  std::vector<float> query = {1, 1};
  const std::vector<float> keys = {NAN, 0, 1, 1};
  const std::vector<float> values = {1, 1, 1, 1};
  Attend({{query.data(), 1, 2, 2}, keys.data(), values.data(), 1, 4, 2, 2, 2});
  EXPECT_TRUE(std::isnan(query[0]));
}

TEST_P(Simd, RmsNormMatches) {
  for (const int64_t size : {1, 7, 64, 1001}) {
    const std::vector<float> input = Gaussian(size, 30);
    const std::vector<float> weight = Gaussian(size);
    std::vector<float> out(size);
    RmsNorm({input.data(), 1, size, size}, weight.data(), 0.5F, out.data());
    double squares = 0;
    for (const double value : input) squares += value * value;
    for (int64_t i = 0; i < size; ++i) {
      const double expected =
          weight[i] * (input[i] / std::sqrt((squares / static_cast<double>(size)) + 0.5));
      ASSERT_NEAR(out[i], expected, 8 * kEpsilon * std::abs(expected));
    }
  }
}

TEST_P(Simd, GateMatchesFarIntoBothTailsAndKeepsNan) {
  constexpr int64_t kSize = 1003;
  const std::vector<float> input = Gaussian(kSize, 60);
  const std::vector<float> up = Gaussian(kSize);
  std::vector<float> gate = input;
  gate[0] = NAN;
  Gate({gate.data(), 1, kSize, kSize}, up.data());
  EXPECT_TRUE(std::isnan(gate[0]));
  for (int64_t i = 1; i < kSize; ++i) {
    const double expected = up[i] * (input[i] / (1 + std::exp(-double{input[i]})));
    ASSERT_NEAR(gate[i], expected, (8 * kEpsilon * std::abs(expected)) + 1e-30);
  }
}

TEST_P(Simd, RotateMatches) {
  constexpr int64_t kPairs = 21;
  constexpr int64_t kWidth = kPairs * 2 * 3;
  const std::vector<float> input = Gaussian(2 * kWidth);
  const std::vector<float> cosines = Gaussian(2 * kPairs);
  const std::vector<float> sines = Gaussian(2 * kPairs);
  std::vector<float> out = input;
  Rotate({out.data(), 2, kWidth, kWidth}, kPairs, cosines.data(), sines.data());
  for (int64_t i = 0; i < 2 * kWidth; ++i) {
    const int64_t angle = (i / kWidth * kPairs) + (i % kPairs);
    const double other = i / kPairs % 2 == 0 ? -input[i + kPairs] : input[i - kPairs];
    ASSERT_NEAR(out[i], (double{input[i]} * cosines[angle]) + (other * sines[angle]),
                16 * kEpsilon);
  }
}

// Those that are built, each with the lesser ones. A lower bit is a wider set.
std::vector<int64_t> InstructionSets() {
  std::vector<int64_t> sets;
  for (int64_t rest = hwy::SupportedTargets(); rest != 0; rest &= rest - 1) {
    if ((rest & -rest & (HWY_AVX3_SPR | HWY_AVX3_ZEN4 | HWY_AVX3 | HWY_AVX2 | HWY_STATIC_TARGET)) !=
        0)
      sets.push_back(rest);
  }
  return sets;
}

INSTANTIATE_TEST_SUITE_P(, Simd, testing::ValuesIn(InstructionSets()), [](const auto& info) {
  return hwy::TargetName(info.param & -info.param);
});

}  // namespace
}  // namespace shardd::infer::simd
