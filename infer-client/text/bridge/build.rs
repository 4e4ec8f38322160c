use std::{env, fs, path::PathBuf};

fn main() {
    cxx_build::bridge("src/lib.rs").std("c++20").compile("text-bridge-glue");
    println!("cargo:rerun-if-changed=src/lib.rs");

    // Puts the C++ header beside the library, where CMake looks for both.
    let out = PathBuf::from(env::var("OUT_DIR").expect("cargo sets OUT_DIR"));
    let profile = out.ancestors().nth(3).expect("OUT_DIR lies in the profile's folder");
    fs::copy(out.join("cxxbridge/include/text-bridge/src/lib.rs.h"), profile.join("text_bridge.h"))
        .expect("cxx writes the header");
}
