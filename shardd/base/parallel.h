#pragma once

#include <cstddef>
#include <functional>

namespace shardd {

// Calls `work` for each index below `count`, on up to `threads` threads. After a failure it starts
// no more, waits for those that are running, and throws the first error.
void ForEachInParallel(size_t count, size_t threads, const std::function<void(size_t)>& work);

}  // namespace shardd
