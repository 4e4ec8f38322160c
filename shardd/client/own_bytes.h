#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "shardd/base/arena.h"
#include "shardd/client/channel.h"

namespace shardd {

// Bytes in the client's own arena, as a lease and as the place to write them first.
struct OwnBytes {
  static OwnBytes Allocate(Arena& arena, uint64_t length, bool kept) {
    struct Holder : Leased {
      Arena::Buffer buffer;
    };
    Arena::Buffer buffer =
        arena.Allocate(length, kept ? Arena::Pool::kKept : Arena::Pool::kStreamed);
    const std::span<std::byte> bytes = buffer->Populated().first(length);
    const Leased leased{
        .bytes = bytes, .segment = {buffer->segment, &buffer->segment->mapping()}, .kept = kept};
    return {.lease = std::make_shared<Holder>(leased, std::move(buffer)), .writable = bytes};
  }

  Lease lease;
  std::span<std::byte> writable;
};

}  // namespace shardd
