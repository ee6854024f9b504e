package main

import (
	"testing"

	"foldhost"
)

func TestADebitLowersTheBalance(t *testing.T) {
	account := Account{BalanceCents: 500}
	debit := foldhost.Event[foldhost.JSON]{Type: "Debit", Data: `{"amount_cents":120}`}
	if err := fold(&account, debit, &foldhost.Context{Key: "account-1"}); err != nil {
		t.Fatal(err)
	}
	if account.BalanceCents != 380 {
		t.Errorf("the balance is %d, not 380", account.BalanceCents)
	}
}
