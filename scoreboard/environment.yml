channels: [conda-forge]
dependencies:
  - dlib-cpp=20.0.1
  - ensmallen=2.22.2
  - llama.cpp=9222=cpu* # for ggml
