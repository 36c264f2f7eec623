"""Everything that an explanation tells."""

from __future__ import annotations

from dataclasses import dataclass

from betahat.explain.account import Account, account
from betahat.explain.products import Products
from betahat.explain.subject import Subject
from betahat.inference.covariance import Covariance
from betahat.inference.model import Model


@dataclass(frozen=True)
class Story:
    subject: Subject
    account: Account

    @classmethod
    def of(cls, model: Model, covariance: Covariance, name: str, level: float) -> Story:
        subject = Subject.named(model, name)
        return cls(subject, account(subject, covariance, Products(model), level))
