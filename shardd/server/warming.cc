#include "shardd/server/warming.h"

#include <set>

#include "shardd/base/repeater.h"
#include "shardd/cache/origin_watch.h"
#include "shardd/format/tiles.h"

namespace shardd {
namespace {

using namespace std::chrono_literals;

// The ranges that clients ask for, so that they find them in RAM as they are.
uint64_t BytesPerTile(const Tensor& tensor) {
  if (tensor.shape.size() != 2 || tensor.size % tensor.shape[0] != 0) return kTileBytes;
  const uint64_t row_bytes = tensor.size / tensor.shape[0];
  return row_bytes > kTileBytes ? kTileBytes : RowsPerTile(tensor.shape[0], row_bytes) * row_bytes;
}

}  // namespace

// One trip through the tiles, several at a time.
class Warming::Round {
 public:
  Round(Warming& warming, uint64_t bytes_per_second, const std::stop_token& stop)
      : of_(warming), bytes_per_second_(bytes_per_second), stop_(stop) {}
  Round(const Round&) = delete;
  Round& operator=(const Round&) = delete;
  ~Round() {
    arrivals_->Close();
    while (arrivals_->Pop()) {  // Reads that are still under way keep the queue alive.
    }
  }

  bool Run() {
    constexpr int kMostUnderWay = 16;
    of_.done_bytes_ = 0;
    for (const Range& tile : of_.tiles_) {
      if (of_.disk_ != nullptr && of_.IsThere(tile)) {
        of_.done_bytes_ += tile.length;
        continue;
      }
      const bool yields = of_.ram_.IsServingInference();
      if (!Drain(yields ? 0 : kMostUnderWay - 1) || !Pace(tile, yields)) return false;
      ++under_way_;
      last_start_ = Clock::now();
      // Asking for whole blocks lets the disk tier take a tile that RAM already has.
      const Range range = of_.disk_ != nullptr ? BlocksOf(tile) : tile;
      of_.ram_.Acquire(
          of_.model_, range, /*keep=*/of_.disk_ == nullptr,
          [arrivals = arrivals_, tile](auto lease) { arrivals->Push({tile, std::move(lease)}); },
          RamTier::Purpose::kWarming);
    }
    return Drain(0);
  }

 private:
  struct Arrival {
    Range tile;
    std::expected<RamTier::Lease, Error> lease;
  };

  Range BlocksOf(const Range& tile) const {
    return Extent::Around(of_.model_->manifest().tensors[tile.tensor], tile).blocks;
  }

  // Beside inference it reads one tile at a time, for a tenth of the time.
  bool Pace(const Range& tile, bool yields) {
    const Clock::time_point now = Clock::now();
    if (yields) next_start_ = std::max(next_start_, now + std::min<Duration>(9 * last_took_, 1s));
    next_start_ = std::max(next_start_, now);
    if (bytes_per_second_ > 0) {
      next_start_ +=
          DurationOf(static_cast<double>(tile.length) / static_cast<double>(bytes_per_second_));
    }
    return next_start_ > now ? SleepFor(next_start_ - now, stop_) : !stop_.stop_requested();
  }

  // Takes what has arrived, and waits until at most `left` are under way.
  bool Drain(int left) {
    const Clock::time_point start = Clock::now();
    while (under_way_ > 0) {
      std::optional<Arrival> arrival = arrivals_->PopWithin(under_way_ > left ? 100ms : 0ms);
      if (stop_.stop_requested()) return false;
      if (arrival) {
        Take(std::move(*arrival));
      } else if (under_way_ <= left) {
        break;
      } else if (const OriginWatch* watch = of_.ram_.watch();
                 watch != nullptr &&
                 Clock::now() - std::max(start, last_arrival_) > watch->timeout()) {
        throw watch->TimedOut();
      }
    }
    return true;
  }

  void Take(Arrival arrival) {
    --under_way_;
    last_arrival_ = Clock::now();
    last_took_ = last_arrival_ - last_start_;
    if (!arrival.lease) throw Error(arrival.lease.error());
    RamTier::Lease& lease = *arrival.lease;
    if (of_.disk_ != nullptr) {
      of_.disk_->Write(*of_.model_, BlocksOf(arrival.tile), lease->bytes());
      if (!of_.IsThere(arrival.tile) && ++failed_writes_ > kMostFailedWrites) {
        Fail(ErrorCode::kIo, "the disk tier cannot keep it: {}", of_.disk_->usage().last_error);
      }
    } else if (lease->kept) {
      of_.leases_.push_back(std::move(lease));
    } else {
      Fail(ErrorCode::kExhausted, "clients have taken the RAM that it needs: {} of {} were in",
           FormatSize(of_.done_bytes_), FormatSize(of_.total_bytes_));
    }
    of_.done_bytes_ += arrival.tile.length;
  }

  static constexpr int kMostFailedWrites = 32;

  Warming& of_;
  uint64_t bytes_per_second_;
  const std::stop_token& stop_;
  std::shared_ptr<Queue<Arrival>> arrivals_ = std::make_shared<Queue<Arrival>>();
  int under_way_ = 0;
  int failed_writes_ = 0;
  Clock::time_point next_start_;
  Clock::time_point last_start_;
  Clock::time_point last_arrival_;
  Duration last_took_{};
};

Warming::Warming(std::shared_ptr<const Model> model, RamTier& ram, DiskTier* disk)
    : model_(std::move(model)), ram_(ram), disk_(disk) {
  std::set<Digest> seen;
  uint64_t unkept = 0;
  for (uint32_t index = 0; index < model_->manifest().tensors.size(); ++index) {
    const Tensor& tensor = model_->manifest().tensors[index];
    if (tensor.size == 0 || !seen.insert(tensor.digest).second) continue;
    total_bytes_ += tensor.size;
    const bool is_kept = disk_ == nullptr && ram_.ShareOf(tensor.digest).kept == tensor.size;
    for (uint64_t offset = 0, step = BytesPerTile(tensor); offset < tensor.size; offset += step) {
      tiles_.push_back({index, offset, std::min(step, tensor.size - offset)});
      if (!is_kept) unkept += Extent::Around(tensor, tiles_.back()).file_length;
    }
  }
  if (disk_ != nullptr) {
    room_ = disk_->Pin(model_->manifest());
  } else if (const uint64_t room = ram_.RoomToKeep(); unkept > room) {
    Fail(ErrorCode::kExhausted,
         "it needs {} of the RAM tier, which has {}, and can spare {} of that", FormatSize(unkept),
         FormatSize(ram_.usage().capacity), FormatSize(room));
  }
}

bool Warming::Run(uint64_t bytes_per_second, const std::stop_token& stop) {
  constexpr int kMostRounds = 3;
  for (int round = 0;; ++round) {
    if (disk_ != nullptr) {
      disk_->Reconcile();
      if (std::ranges::all_of(tiles_, [&](const Range& tile) { return IsThere(tile); })) {
        if (round > 0) disk_->Sync();
        break;
      }
      if (round == kMostRounds)
        Fail(ErrorCode::kIo, "the disk tier cannot keep it: {}", disk_->usage().last_error);
    }
    if (!Round(*this, bytes_per_second, stop).Run()) return false;
    if (disk_ == nullptr) break;
  }
  done_bytes_ = total_bytes_;
  model_.reset();
  tiles_ = {};
  return true;
}

bool Warming::IsThere(const Range& tile) const {
  return disk_->Has(model_->manifest().tensors[tile.tensor], tile);
}

}  // namespace shardd
