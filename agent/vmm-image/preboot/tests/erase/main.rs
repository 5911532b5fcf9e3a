//! Erasing model drives: good ones, bad ones, and ones that only say that they did it.

mod ata;
mod medium;
mod nvme;
mod overwrite;
