#include "shardd/cache/reader.h"

#include <liburing.h>

#include <algorithm>

#include "shardd/base/error.h"
#include "shardd/base/size.h"

namespace shardd {
namespace {

class PreadReader : public Reader {
 public:
  size_t Read(const File& file, uint64_t offset, std::span<std::byte> into) override {
    return file.ReadUpTo(offset, into);
  }
};

// Submits a range as several reads at once, which a NAS or a striped array can serve side by side.
class UringReader : public Reader {
 public:
  UringReader() {
    if (const int status = io_uring_queue_init(kMostPieces, &ring_, 0); status < 0) {
      FailSystem("use", "io_uring", -status);
    }
  }
  UringReader(const UringReader&) = delete;
  UringReader& operator=(const UringReader&) = delete;
  ~UringReader() override { io_uring_queue_exit(&ring_); }

  bool CanRead() {
    io_uring_probe* probe = io_uring_get_probe_ring(&ring_);
    const bool supported =
        probe != nullptr && io_uring_opcode_supported(probe, IORING_OP_READ) != 0;
    io_uring_free_probe(probe);
    return supported;
  }

  size_t Read(const File& file, uint64_t offset, std::span<std::byte> into) override {
    const size_t step = RoundUp(DivideUp(into.size(), kMostPieces), kPieceBytes);
    const size_t pieces = DivideUp(into.size(), step);
    for (size_t start = 0; start < into.size(); start += step) {
      io_uring_sqe* request = io_uring_get_sqe(&ring_);
      io_uring_prep_read(request, file.descriptor(), &into[start],
                         std::min(step, into.size() - start), offset + start);
      io_uring_sqe_set_data64(request, start);
    }

    // The kernel writes into the buffer until every piece is back, so nothing may throw before
    // then.
    size_t whole = into.size();
    for (size_t finished = 0; finished < pieces;) {
      io_uring_submit_and_wait(&ring_, pieces - finished);
      for (io_uring_cqe* result = nullptr; io_uring_peek_cqe(&ring_, &result) == 0; ++finished) {
        const size_t start = io_uring_cqe_get_data64(result);
        const size_t count = std::max(result->res, 0);
        if (count < std::min(step, into.size() - start)) whole = std::min(whole, start + count);
        io_uring_cqe_seen(&ring_, result);
      }
    }
    if (whole == into.size()) return whole;
    // Whether it was an error, a short read or the end of the file, a plain read sorts it out.
    whole = RoundDown(whole, kPageBytes);
    return whole + file.ReadUpTo(offset + whole, into.subspan(whole));
  }

 private:
  static constexpr unsigned kMostPieces = 16;
  static constexpr size_t kPieceBytes = 4 * kMiB;

  io_uring ring_{};
};

}  // namespace

ReadMethod BestReadMethod() {
  try {
    return UringReader().CanRead() ? ReadMethod::kIoUring : ReadMethod::kPread;
  } catch (const Error&) {
    return ReadMethod::kPread;
  }
}

std::string_view NameOf(ReadMethod method) {
  return method == ReadMethod::kIoUring ? "io_uring" : "pread";
}

std::unique_ptr<Reader> Reader::Create(ReadMethod method) {
  if (method == ReadMethod::kIoUring) return std::make_unique<UringReader>();
  return std::make_unique<PreadReader>();
}

}  // namespace shardd
