//! The commands that need no cluster, run as users run them.

mod check;
mod corpus;
mod input;
mod manners;
mod render;
mod schemas;
mod support;
mod test;
