// Every call to CUDA. The arithmetic is ATen's, on ATen's own stream.
#include <ATen/Context.h>
#include <ATen/ops/ones.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda_runtime_api.h>

#include "infer-client/ops/devices.h"
#include "shardd/base/error.h"

namespace shardd::infer {
namespace {

void Check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  Fail(status == cudaErrorMemoryAllocation ? ErrorCode::kExhausted : ErrorCode::kUnavailable,
       "CUDA cannot {}: {}", action, cudaGetErrorString(status));
}

// For a failure that is an answer. ATen would otherwise find it later, and take it for its own.
bool Succeeded(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
  return status == cudaSuccess;
}

class Event : public Link::Marker {
 public:
  explicit Event(cudaStream_t stream) {
    cudaEvent_t event = nullptr;
    Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
    event_.reset(event);
    Check(cudaEventRecord(event, stream), "record an event");
  }

  bool Reached() override {
    const cudaError_t status = cudaEventQuery(event_.get());
    if (status != cudaErrorNotReady) Check(status, "upload");
    return Succeeded(status);
  }

  void Await() override { Check(cudaEventSynchronize(event_.get()), "upload"); }

  // CUDA keeps what it needs of an event, so this one may go before the stream gets there.
  void HoldBack(cudaStream_t stream) const {
    Check(cudaStreamWaitEvent(stream, event_.get(), 0), "order its streams");
  }

 private:
  std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> event_{nullptr, cudaEventDestroy};
};

class CudaLink : public Link {
 public:
  explicit CudaLink(int index) : arithmetic_(c10::cuda::getCurrentCUDAStream().stream()) {
    cudaStream_t stream = nullptr;
    // Otherwise it would take turns with ATen's stream, which is the default one.
    Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    uploads_.reset(stream);
    int read_only = 0;
    if (Succeeded(
            cudaDeviceGetAttribute(&read_only, cudaDevAttrHostRegisterReadOnlySupported, index)) &&
        read_only != 0) {
      pin_flags_ = cudaHostRegisterReadOnly;
    }
  }

  std::shared_ptr<std::byte> AllocateOnDevice(uint64_t size) override {
    void* bytes = nullptr;
    const cudaError_t status = cudaMalloc(&bytes, size);
    if (status == cudaErrorMemoryAllocation) {
      Succeeded(status);
      TORCH_CHECK_WITH(OutOfMemoryError, false, "no room for the weights");  // As ATen reports it.
    }
    Check(status, "allocate memory");
    return {static_cast<std::byte*>(bytes), cudaFree};
  }

  std::shared_ptr<std::byte> AllocatePinned(uint64_t size) override {
    void* bytes = nullptr;
    Check(cudaMallocHost(&bytes, size), "allocate pinned host memory");
    return {static_cast<std::byte*>(bytes), cudaFreeHost};
  }

  std::shared_ptr<const void> Pin(std::span<const std::byte> pages) override {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): only uploads use it.
    void* start = const_cast<std::byte*>(pages.data());
    if (!Succeeded(cudaHostRegister(start, pages.size(), pin_flags_))) return nullptr;
    return {start, cudaHostUnregister};
  }

  std::shared_ptr<Marker> Upload(std::span<const std::byte> from, std::byte* to,
                                 Marker* after) override {
    if (after != nullptr) dynamic_cast<Event&>(*after).HoldBack(uploads_.get());
    Check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, uploads_.get()),
          "upload");
    return std::make_shared<Event>(uploads_.get());
  }

  std::shared_ptr<Marker> MarkArithmetic() override { return std::make_shared<Event>(arithmetic_); }
  void ComputeAfter(Marker& marker) override { dynamic_cast<Event&>(marker).HoldBack(arithmetic_); }

  void Drain() noexcept override {
    cudaStreamSynchronize(uploads_.get());
    cudaStreamSynchronize(arithmetic_);
  }

 private:
  cudaStream_t arithmetic_;
  std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> uploads_{nullptr, cudaStreamDestroy};
  unsigned pin_flags_ =
      cudaHostRegisterDefault;  // It works on our own arena, and not the daemon's.
};

class Cuda : public Accelerator {
 public:
  Cuda(int index, const cudaDeviceProp& properties, const Options& options)
      : Accelerator(std::make_unique<CudaLink>(index), options,
                    /*has_bfloat16=*/properties.major >= 8),
        id_(c10::kCUDA, static_cast<c10::DeviceIndex>(index)),
        name_(properties.name) {}

  c10::Device id() const override { return id_; }
  std::string Describe() const override { return std::format("{}, {}", id_.str(), name_); }

  uint64_t FreeMemory() const override {
    size_t free = 0;
    size_t total = 0;
    Check(cudaMemGetInfo(&free, &total), "measure its free memory");
    return free;
  }

 private:
  c10::Device id_;
  std::string name_;
};

std::unique_ptr<Device> Start(int index, const Device::Options& options) {
  cudaDeviceProp properties{};
  Check(cudaGetDeviceProperties(&properties, index), "describe it");
  Check(cudaSetDevice(index), "start on it");
  try {
    at::globalContext().lazyInitDevice(c10::kCUDA);
    // cuDNN's attention builds a graph for each new length, which decoding has at every token.
    at::globalContext().setSDPUseCuDNN(false);
    at::globalContext().setAllowBF16ReductionCuBLAS(false);
    at::globalContext().setAllowFP16ReductionCuBLAS(false);
    // It fails now if libtorch has no kernels for this GPU, and loads cuBLAS before VRAM is
    // measured.
    const at::Tensor one =
        at::ones({2, 2}, at::device({c10::kCUDA, static_cast<c10::DeviceIndex>(index)}));
    one.mm(one).sum().item<float>();
  } catch (const c10::Error& error) {
    Fail(ErrorCode::kUnavailable, "{}", error.what_without_backtrace());
  }
  return std::make_unique<Cuda>(index, properties, options);
}

}  // namespace

std::unique_ptr<Device> OpenCuda(std::optional<int> index, const Device::Options& options) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  // With no driver at all, CUDA says that the driver is too old.
  const bool has_none = !Succeeded(status) && (status == cudaErrorNoDevice || !ShowsGpu());
  if (has_none && !index) return nullptr;
  if (has_none || (status == cudaSuccess && index >= count)) {
    Fail(ErrorCode::kUnavailable, "there is no device {}: CUDA sees {} GPUs", options.name,
         has_none ? 0 : count);
  }
  return InContext(
      std::format("cuda:{} is unusable (--device cpu does without it)", index.value_or(0)), [&] {
        Check(status, "list the GPUs");
        return Start(index.value_or(0), options);
      });
}

}  // namespace shardd::infer
