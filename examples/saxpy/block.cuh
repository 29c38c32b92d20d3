#pragma once

constexpr int kThreads = 256;
