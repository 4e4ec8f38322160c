#pragma once

#include <string>

#include "proto/node.pb.h"

namespace shardd {

// A node's status in Prometheus's text format, version 0.0.4.
std::string FormatMetrics(const v1::StatusReply& status);

}  // namespace shardd
