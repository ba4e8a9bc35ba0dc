//! The behaviour of the command line and the library, as users meet it.

mod accuracy;
mod cluster;
mod columns;
mod commands;
mod damage;
mod devices;
mod embedding;
mod faults;
mod features;
mod fuzz;
mod layers;
mod lists;
mod logs;
mod manual;
mod model_file;
mod ranking;
mod reading;
mod solvers;
mod subprocess;
mod support;
mod tables;
mod updates;
mod values;
