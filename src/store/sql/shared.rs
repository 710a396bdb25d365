//! What replicas share, in either database.

use std::sync::Arc;

use super::{Database, budgets, health, within_limit};
use crate::record::Amount;
use crate::store::StoreFuture;
use crate::store::shared::{Bulletin, Health, Reservation, Reserved, Tables};

#[derive(Debug)]
pub(super) struct SqlTables(pub(super) Arc<dyn Database>);

impl Tables for SqlTables {
    fn spent<'a>(&'a self, budget: &'a str, since: &'a str) -> StoreFuture<'a, Amount> {
        within_limit(budgets::spent(&*self.0, budget, since))
    }

    fn reserve<'a>(&'a self, reservation: &'a Reservation) -> StoreFuture<'a, Reserved> {
        within_limit(budgets::reserve(&*self.0, reservation))
    }

    fn renew<'a>(&'a self, reservation: &'a Reservation) -> StoreFuture<'a, ()> {
        within_limit(budgets::renew(&*self.0, reservation))
    }

    fn settle<'a>(&'a self, reservation: &'a Reservation, charged: Amount) -> StoreFuture<'a, ()> {
        within_limit(budgets::settle(&*self.0, reservation, charged))
    }

    fn exchange<'a>(&'a self, bulletins: &'a [Bulletin]) -> StoreFuture<'a, Vec<Health>> {
        within_limit(health::exchange(&*self.0, bulletins))
    }
}
