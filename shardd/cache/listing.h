#pragma once

#include "proto/store.pb.h"
#include "shardd/cache/index.h"
#include "shardd/store/store.h"

namespace shardd {

// The index saves reading a manifest a second time.
v1::ListReply ListModels(const Store& store, Index& index);

}  // namespace shardd
