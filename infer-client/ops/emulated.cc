#include <algorithm>

#include "infer-client/ops/devices.h"
#include "shardd/base/host.h"
#include "shardd/base/mapping.h"

namespace shardd::infer {
namespace {

// Everything happens at once, so there is nothing to order.
class InstantLink : public Link {
 public:
  std::shared_ptr<std::byte> AllocateOnDevice(uint64_t size) override {
    const auto mapping = std::make_shared<Mapping>(Mapping::Anonymous(size));
    return {mapping, mapping->bytes().data()};
  }
  std::shared_ptr<std::byte> AllocatePinned(uint64_t size) override {
    return AllocateOnDevice(size);
  }
  std::shared_ptr<const void> Pin(std::span<const std::byte> /*pages*/) override { return past_; }

  std::shared_ptr<Marker> Upload(std::span<const std::byte> from, std::byte* to,
                                 Marker* /*after*/) override {
    std::ranges::copy(from, to);
    return past_;
  }
  std::shared_ptr<Marker> MarkArithmetic() override { return past_; }
  void ComputeAfter(Marker& /*marker*/) override {}
  void Drain() noexcept override {}

 private:
  struct Past : Marker {
    bool Reached() override { return true; }
    void Await() override {}
  };

  std::shared_ptr<Marker> past_ = std::make_shared<Past>();
};

class Emulated : public Accelerator {
 public:
  explicit Emulated(const Options& options)
      : Accelerator(std::make_unique<InstantLink>(), options, /*has_bfloat16=*/true) {}

  c10::Device id() const override { return c10::kCPU; }
  std::string Describe() const override { return "a GPU emulated on the CPU"; }
  uint64_t FreeMemory() const override { return AvailableMemory() / 2; }
};

}  // namespace

std::unique_ptr<Device> OpenEmulated(const Device::Options& options) {
  return std::make_unique<Emulated>(options);
}

}  // namespace shardd::infer
