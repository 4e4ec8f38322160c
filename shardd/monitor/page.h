#pragma once

#include "shardd/monitor/http_server.h"

namespace shardd {

// The files in page/, which are compiled into the program.
HttpServer::Resources PageFiles();

}  // namespace shardd
