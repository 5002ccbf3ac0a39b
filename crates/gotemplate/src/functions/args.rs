//! A function's view of its call.

use crate::{Budget, Error, Host, List, Map, Result, Text, Value, format};

/// The number of arguments has been checked; their types are checked as they are read.
pub(crate) struct Call<'a> {
    pub args: &'a [Value],
    pub budget: &'a mut Budget,
    pub host: &'a dyn Host,
}

impl<'a> Call<'a> {
    pub fn wrong_type(&self, index: usize, expected: &str) -> Error {
        match &self.args[index] {
            Value::Missing(key) => Error::missing_key(key),
            other => Error::execution(format!(
                "argument {} must be {expected}, not {}",
                index + 1,
                other.type_name()
            )),
        }
    }

    /// Charges for one pass over the text.
    pub fn text(&mut self, index: usize) -> Result<&'a Text> {
        match &self.args[index] {
            Value::String(text) => self.budget.scan(text.footprint()).map(|()| text),
            _ => Err(self.wrong_type(index, "a string")),
        }
    }

    /// Any value, as `%v` prints it.
    pub fn printed(&mut self, index: usize) -> Result<Text> {
        let text = format::to_text(&self.args[index], self.budget)?;
        self.budget.scan(text.footprint())?;
        Ok(text)
    }

    pub fn int(&self, index: usize) -> Result<i64> {
        match self.args[index] {
            Value::Int(n) | Value::Int64(n) => Ok(n),
            Value::Float(x) if x as i64 as f64 == x => Ok(x as i64),
            _ => Err(self.wrong_type(index, "an integer")),
        }
    }

    pub fn count(&self, index: usize) -> Result<usize> {
        usize::try_from(self.int(index)?)
            .map_err(|_| Error::execution(format!("argument {} must not be negative", index + 1)))
    }

    /// Charges for one pass over the list.
    pub fn items(&mut self, index: usize) -> Result<&'a [Value]> {
        let list = self.list(index)?;
        self.budget.step(list.len() / 8)?;
        Ok(list)
    }

    pub fn bool(&self, index: usize) -> Result<bool> {
        match self.args[index] {
            Value::Bool(b) => Ok(b),
            _ => Err(self.wrong_type(index, "a bool")),
        }
    }

    pub fn list(&self, index: usize) -> Result<&'a List> {
        match &self.args[index] {
            Value::List(list) => Ok(list),
            _ => Err(self.wrong_type(index, "a list")),
        }
    }

    /// Nil counts as a map that is empty and read-only.
    pub fn map(&mut self, index: usize) -> Result<Map> {
        match &self.args[index] {
            Value::Map(map) => map.pay_for_reading(self.budget).map(|()| map.clone()),
            Value::Missing(_) | Value::Nil => Ok(Map::nil()),
            _ => Err(self.wrong_type(index, "a dict")),
        }
    }
}
